OP(RowSoftmax, "", UNARY) {
  NEED(Rank(c, 0) == 2);
  const int64_t rows = Size(c, 0, 0), width = Size(c, 0, 1);
  const float* x = Input(c, 0);
  OUTPUT(y, 0, rows, width);
  for (int64_t i = 0; i < rows; ++i) {
    float top = -INFINITY, total = 0;
    for (int64_t j = 0; j < width; ++j) {
      top = std::max(top, x[i * width + j]);
    }
    for (int64_t j = 0; j < width; ++j) {
      y[i * width + j] = std::exp(x[i * width + j] - top);
      total += y[i * width + j];
    }
    for (int64_t j = 0; j < width; ++j) {
      y[i * width + j] /= total;
    }
  }
}
