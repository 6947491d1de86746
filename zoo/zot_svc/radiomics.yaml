# 1,130 features a region. Spacing, bin width and normalisation are the harness's standard ones.
imageType:
  Original: {}
  Wavelet: {}
  LoG:
    sigma: [1.0, 2.0, 3.0]
