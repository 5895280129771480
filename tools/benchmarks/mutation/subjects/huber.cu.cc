__global__ void Losses(const float* x, const float* z, int n, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float gap = fabsf(x[i] - z[i]);
  y[i] = gap > 1 ? gap - 0.5f : gap * gap / 2;
}

void OnGpu(Context* c) {
  NEED(Rank(c, 0) == 1);
  NEED(c->input(1).shape() == c->input(0).shape());
  const int n = Size(c, 0, 0);
  OUTPUT(y, 0, n);
  if (n == 0) return;
  Losses<<<(n + 127) / 128, 128, 0, STREAM>>>(Input(c, 0), Input(c, 1), n, y);
}

// No mutation from here on.
OP(Huber, "", UNARY.Input("z: float")) {
  NEED(Rank(c, 0) == 1 && c->input(1).shape() == c->input(0).shape());
  BEGIN_MAP;
  for (int64_t i = 0; i < n; ++i) {
    const float gap = std::abs(x[i] - Input(c, 1)[i]);
    y[i] = gap > 1 ? gap - 0.5f : gap * gap / 2;
  }
}
ON_GPU(Huber);
