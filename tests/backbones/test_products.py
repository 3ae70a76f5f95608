import pytest
import torch

from uqhole.backbones import products


@pytest.fixture(autouse=True)
def onednn_for_every_size(monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(products, "ONEDNN_IS_FASTER", True)
    monkeypatch.setattr(products, "SMALLEST_PRODUCT", {2: 0, 3: 0})


def laid_out(tensor, layout):
    if layout == "strided":
        return tensor.repeat_interleave(2, -1)[..., ::2]
    return tensor.mT.contiguous().mT if layout == "transposed" else tensor


@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize("left_layout", ["plain", "transposed", "strided"])
@pytest.mark.parametrize("right_layout", ["plain", "transposed", "strided"])
@pytest.mark.parametrize("sizes", [(5, 7, 4), (1, 7, 4), (5, 1, 4), (5, 7, 1)])
def test_product_and_gradients_equal_matmul(stack, left_layout, right_layout, sizes):
    left = laid_out(torch.randn(*stack, *sizes[:2]), left_layout).requires_grad_()
    right = laid_out(torch.randn(*stack, *sizes[1:]), right_layout).requires_grad_()
    fast, plain = products.product(left, right), left @ right
    assert "Product" in type(fast.grad_fn).__name__
    torch.testing.assert_close(fast, plain)
    upstream = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, [left, right], upstream) for out in (fast, plain)))


@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize("onednn", [True, False])
def test_affine_and_gradients_equal_matmul_and_a_sum(monkeypatch, stack, onednn):
    monkeypatch.setattr(products, "ONEDNN_IS_FASTER", onednn)
    parts = [torch.randn(*stack, *shape, requires_grad=True) for shape in ((5, 7), (7, 4), (5, 1))]
    fast, plain = products.affine(*parts), parts[0] @ parts[1] + parts[2]
    torch.testing.assert_close(fast, plain)
    upstream = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, parts, upstream) for out in (fast, plain)))


@pytest.mark.parametrize("training", [True, False])
def test_linear_equals_pytorchs(training):
    layer, x = products.Linear(6, 4), torch.randn(9, 6)
    with torch.set_grad_enabled(training):
        torch.testing.assert_close(layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias))


def test_autocast_and_float64_are_left_to_pytorch():
    x = torch.randn(4, 4)
    with torch.autocast("cpu", torch.bfloat16):
        assert products.product(x, x).dtype == torch.bfloat16
    assert torch.equal(products.product(x.double(), x.double()), x.double() @ x.double())


def test_torch_func_sees_pytorchs_own_product():
    layer, x = products.Linear(6, 4), torch.randn(3, 9, 6)
    torch.testing.assert_close(torch.func.vmap(layer)(x), x @ layer.weight.T + layer.bias)
    torch.testing.assert_close(torch.func.jacrev(layer)(x[0])[0, :, 0], layer.weight)
    torch.testing.assert_close(torch.func.jvp(layer, (x[0],), (x[1],))[1], x[1] @ layer.weight.T)
