"""The paper's two other applications: AR(1), and internal diffusion-limited aggregation."""

from riskcert.processes import autoregressive, idla

__all__ = ["autoregressive", "idla"]
