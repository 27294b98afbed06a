"""The norms and penalties for your own PyTorch training loop."""

from normnet.extras import needs_extra

with needs_extra("torch"):
    from normnet.torch.convert import compact, to_module, to_network
    from normnet.torch.modules import ResidualMLP
    from normnet.torch.penalties import layer_norms, path_norm, penalty, weighted_path_norm
    from normnet.torch.proximal import proximal_step

__all__ = [
    "ResidualMLP",
    "compact",
    "layer_norms",
    "path_norm",
    "penalty",
    "proximal_step",
    "to_module",
    "to_network",
    "weighted_path_norm",
]
