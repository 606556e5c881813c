"""The Action Transformer (Mazzia et al., 2021): one token for each frame, and a class token.

ConvAcT is the same with one convolution in front. The four sizes are in `spec.py`. The auto recipe
puts two frames in each token, which halves the work.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from harbatch.action.spec import HEAD_WIDTH, Size

BLEND_FILTERS = 10


def add_with_dropout(x: Tensor, update: Tensor, rate: float) -> Tensor:
    if not rate:
        return x + update
    if update.is_cuda:
        return x + functional.dropout(update, rate)
    # A CPU draws random numbers one at a time, so take eight masks' worth from each.
    draws = torch.empty(update.numel() // 8, dtype=torch.int64).random_(-(2**63), None)
    dropped = round(256 * rate)
    kept = draws.view(torch.uint8).view(update.shape).to(update.dtype).ge_(dropped)
    return torch.addcmul(x, update, kept, value=256 / (256 - dropped))


class Layer(nn.Module):
    """Self-attention, then a feed-forward block, each followed by dropout, a sum and a norm."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        width, self.heads, self.dropout = size.width, size.heads, size.dropout
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.attention_norm, self.output_norm = (nn.LayerNorm(width, 1e-6) for _ in range(2))

    def forward(self, x: Tensor, tokens: Tensor) -> Tensor:
        """Updates `x` (batch, some tokens, width) from all of `tokens`."""
        rate = self.dropout if self.training else 0
        query, key, value = (
            part.unflatten(-1, (self.heads, HEAD_WIDTH)).transpose(
                1, 2
            )  # (batch, heads, tokens, 64)
            for part in (self.query(x), self.key(tokens), self.value(tokens))
        )
        # For 31 tokens this is quicker than the fused kernels, which are made for long sequences.
        attention = (query @ key.transpose(2, 3) * HEAD_WIDTH**-0.5).softmax(-1)
        mixed = self.mix((attention @ value).transpose(1, 2).flatten(2))
        x = self.attention_norm(add_with_dropout(x, mixed, rate))
        fed = self.narrow(functional.gelu(self.widen(x)))
        return self.output_norm(add_with_dropout(x, fed, rate))


class ActionTransformer(nn.Module):
    def __init__(
        self,
        size: Size,
        frames: int,
        features: int,
        classes: int,
        convolutional: bool = False,
        frames_per_token: int = 1,
    ) -> None:
        super().__init__()
        # ConvAcT first blends neighbouring frames and features, in 2x2 windows.
        self.blend = nn.Conv2d(1, BLEND_FILTERS, 2) if convolutional else None
        self.tokens, self.padding = -(-frames // frames_per_token), -frames % frames_per_token
        self.embed = nn.Linear(
            frames_per_token * features * (BLEND_FILTERS if convolutional else 1), size.width
        )
        self.class_token = nn.Parameter(torch.randn(1, 1, size.width) * 2**0.5)
        self.positions = nn.Parameter(
            torch.empty(self.tokens + 1, size.width).uniform_(-0.05, 0.05)
        )
        self.layers = nn.ModuleList(Layer(size) for _ in range(size.layers))
        self.hidden = nn.Linear(size.width, size.classifier_width)
        self.classify = nn.Linear(size.classifier_width, classes)

    def initialise_like_keras(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d) and module.bias is not None:
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, frames, features) to logits (batch, classes)."""
        if self.blend:
            blended = self.blend(functional.pad(features[:, None], (0, 1, 0, 1))).relu()
            features = blended.permute(0, 2, 3, 1).flatten(2)
        if self.padding:
            features = functional.pad(features, (0, 0, 0, self.padding))
        x = self.embed(features.reshape(-1, self.tokens, self.embed.in_features))
        x = torch.cat([self.class_token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        *early, last = self.layers
        for layer in early:
            x = layer(x, x)
        summary = last(x[:, :1], x)[:, 0]  # nothing reads the last layer's other tokens
        return self.classify(self.hidden(summary))
