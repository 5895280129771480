void Fill(int* x, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; ++i) x[i] = i;
}
