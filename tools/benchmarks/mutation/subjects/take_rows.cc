OP(TakeRows, "",
   .Input("table: float").Input("ids: int32").Output("y: float")) {
  NEED(Rank(c, 0) == 2);
  NEED(Rank(c, 1) == 1);
  const int64_t rows = Size(c, 0, 0), width = Size(c, 0, 1);
  const int64_t count = Size(c, 1, 0);
  const float* table = Input(c, 0);
  const int32_t* ids = Input<int32_t>(c, 1);
  OUTPUT(y, 0, count, width);
  for (int64_t i = 0; i < count; ++i) {
    NEED(ids[i] >= 0);
    NEED(ids[i] < rows);
    for (int64_t j = 0; j < width; ++j) {
      y[i * width + j] = table[ids[i] * width + j];
    }
  }
}
