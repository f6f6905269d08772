# SPDX-License-Identifier: MIT
"""Training checkpoints, in the format of torch.distributed.checkpoint."""
