// Activation functions of hidden units.

template <class N>
DGM_HOST_DEVICE N activate(Activation activation, const N& x) {
  switch (activation) {
    case Activation::kRelu:
      return relu(x);
    case Activation::kSilu:
      return x * sigmoid(x);
    case Activation::kElu:
      return where(x > 0, x, exp(where(x > 0, 0, x)) - 1);
    case Activation::kTanh:
      return tanh(x);
  }
  return x;
}
