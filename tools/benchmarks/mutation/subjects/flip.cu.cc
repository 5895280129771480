__global__ void Tiles(const float* x, int rows, int width, float* y) {
  __shared__ float tile[8][8];
  const int top = 8 * blockIdx.x, left = 8 * blockIdx.y;
  const int i = threadIdx.y, j = threadIdx.x;
  if (top + i < rows && left + j < width) {
    tile[i][j] = x[(top + i) * width + left + j];
  }
  __syncthreads();
  if (left + i >= width) return;
  if (top + j >= rows) return;
  y[(left + i) * rows + top + j] = tile[j][i];
}

void OnGpu(Context* c) {
  NEED(Rank(c, 0) == 2);
  const int rows = Size(c, 0, 0), width = Size(c, 0, 1);
  OUTPUT(y, 0, width, rows);
  if (rows == 0 || width == 0) return;
  const dim3 blocks((rows + 7) / 8, (width + 7) / 8);
  Tiles<<<blocks, dim3(8, 8), 0, STREAM>>>(Input(c, 0), rows, width, y);
}

// No mutation from here on.
OP(Flip, "", .Input("x: float").Output("y: float")) {
  NEED(Rank(c, 0) == 2);
  const int64_t rows = Size(c, 0, 0), width = Size(c, 0, 1);
  OUTPUT(y, 0, width, rows);
  for (int64_t i = 0; i < rows * width; ++i) {
    y[i % width * rows + i / width] = Input(c, 0)[i];
  }
}
ON_GPU(Flip);
