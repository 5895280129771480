OP(Correlate, "",
   .Input("x: float")
       .Input("w: float")
       .Attr("stride: int")
       .Output("y: float")) {
  NEED(Rank(c, 0) == 1);
  NEED(Rank(c, 1) == 1);
  const int64_t n = Size(c, 0, 0), taps = Size(c, 1, 0);
  const int64_t stride = Attr(c, "stride");
  NEED(stride > 0);
  NEED(taps <= n);
  const int64_t count = (n - taps) / stride + 1;
  const float *x = Input(c, 0), *w = Input(c, 1);
  OUTPUT(y, 0, count);
  for (int64_t i = 0; i < count; ++i) {
    y[i] = 0;
    for (int64_t j = 0; j < taps; ++j) {
      y[i] += x[i * stride + j] * w[j];
    }
  }
}

OP(CorrelateGrad, "",
   .Input("x: float")
       .Input("w: float")
       .Input("dy: float")
       .Attr("stride: int")
       .Output("dx: float")
       .Output("dw: float")) {
  NEED(Rank(c, 0) == 1 && Rank(c, 1) == 1 && Rank(c, 2) == 1);
  const int64_t n = Size(c, 0, 0), taps = Size(c, 1, 0);
  const int64_t stride = Attr(c, "stride"), count = Size(c, 2, 0);
  NEED(stride > 0);
  NEED(taps <= n);
  NEED(count == (n - taps) / stride + 1);
  const float *x = Input(c, 0), *w = Input(c, 1), *dy = Input(c, 2);
  OUTPUT(dx, 0, n);
  OUTPUT(dw, 1, taps);
  std::fill_n(dx, n, 0);
  std::fill_n(dw, taps, 0);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < taps; ++j) {
      dx[i * stride + j] += dy[i] * w[j];
      dw[j] += dy[i] * x[i * stride + j];
    }
  }
}
