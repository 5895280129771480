OP(SplitMeans, "",
   .Input("x: float").Input("splits: int64").Output("y: float")) {
  NEED(Rank(c, 0) == 1);
  NEED(Rank(c, 1) == 1);
  const int64_t rows = Size(c, 1, 0) - 1;
  const float* x = Input(c, 0);
  const int64_t* splits = Input<int64_t>(c, 1);
  OUTPUT(y, 0, rows);
  for (int64_t i = 0; i < rows; ++i) {
    const int64_t start = splits[i], end = splits[i + 1];
    NEED(start >= 0);
    NEED(start <= end);
    NEED(end <= Size(c, 0, 0));
    y[i] = 0;
    for (int64_t j = start; j < end; ++j) {
      y[i] += x[j];
    }
    if (end > start) {
      y[i] /= end - start;
    }
  }
}
