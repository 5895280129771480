__global__ void Sums(const float* x, int width, float* y) {
  __shared__ float parts[64];
  const int thread = threadIdx.x;
  parts[thread] = 0;
  for (int j = thread; j < width; j += 64) {
    parts[thread] += x[blockIdx.x * width + j];
  }
  for (int half = 32; half > 0; half /= 2) {
    __syncthreads();
    if (thread < half) {
      parts[thread] += parts[thread + half];
    }
  }
  if (thread != 0) return;
  y[blockIdx.x] = parts[0];
}

void OnGpu(Context* c) {
  NEED(Rank(c, 0) == 2);
  const int rows = Size(c, 0, 0);
  OUTPUT(y, 0, rows);
  if (rows == 0) return;
  Sums<<<rows, 64, 0, STREAM>>>(Input(c, 0), Size(c, 0, 1), y);
}

// No mutation from here on.
OP(RowSums, "", .Input("x: float").Output("y: float")) {
  NEED(Rank(c, 0) == 2);
  const int64_t rows = Size(c, 0, 0), width = Size(c, 0, 1);
  OUTPUT(y, 0, rows);
  for (int64_t i = 0; i < rows; ++i) {
    double sum = 0;
    for (int64_t j = 0; j < width; ++j) sum += Input(c, 0)[i * width + j];
    y[i] = sum;
  }
}
ON_GPU(RowSums);
