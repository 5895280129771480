__global__ void Counts(const int64_t* ids, int n, int bins, float* y) {
  const int step = gridDim.x * blockDim.x;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step) {
    if (ids[i] < 0) continue;
    if (ids[i] >= bins) continue;
    atomicAdd(&y[ids[i]], 1.f);
  }
}

void OnGpu(Context* c) {
  NEED(Rank(c, 0) == 1);
  const int bins = Attr(c, "bins");
  OUTPUT(y, 0, bins);
  cudaMemsetAsync(y, 0, bins * sizeof(float), STREAM);
  Counts<<<4, 64, 0, STREAM>>>(Input<int64_t>(c, 0), Size(c, 0, 0), bins, y);
}

// No mutation from here on.
OP(Tally, "", .Input("ids: int64").Attr("bins: int").Output("y: float")) {
  NEED(Rank(c, 0) == 1);
  const int bins = Attr(c, "bins");
  OUTPUT(y, 0, bins);
  std::fill_n(y, bins, 0);
  for (int64_t i = 0; i < Size(c, 0, 0); ++i) {
    const int64_t id = Input<int64_t>(c, 0)[i];
    if (id >= 0 && id < bins) ++y[id];
  }
}
ON_GPU(Tally);
