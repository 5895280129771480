OP(Dense, "",
   .Input("x: float").Input("w: float").Input("b: float").Output("y: float")) {
  NEED(Rank(c, 0) == 2);
  NEED(Rank(c, 1) == 2);
  NEED(Rank(c, 2) == 1);
  const int64_t rows = Size(c, 0, 0), depth = Size(c, 0, 1);
  const int64_t units = Size(c, 1, 1);
  NEED(Size(c, 1, 0) == depth);
  NEED(Size(c, 2, 0) == units);
  const float *x = Input(c, 0), *w = Input(c, 1), *b = Input(c, 2);
  OUTPUT(y, 0, rows, units);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < units; ++j) {
      y[i * units + j] = b[j];
      for (int64_t k = 0; k < depth; ++k) {
        y[i * units + j] += x[i * depth + k] * w[k * units + j];
      }
    }
  }
}
