"""A user's model, from their code and their checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wavefeed.errors import WavefeedError
from wavefeed.system.extras import require_torch
from wavefeed.system.references import imported


def build_model(reference: str, arguments: dict[str, Any]) -> Any:
    build = imported(reference, "class or function", callable)
    try:
        return build(**arguments)
    except TypeError as error:
        raise WavefeedError(
            f"{reference}: cannot be built ({error}). Give its arguments as --arg key=value."
        ) from error


def load_weights(model: Any, checkpoint: Path) -> None:
    """From a state dict, alone or inside bytesep's or Lightning's checkpoint. No code in the file is run."""
    torch = require_torch("A checkpoint")
    if not isinstance(model, torch.nn.Module):
        raise WavefeedError(f"{checkpoint}: only a PyTorch module takes a checkpoint. Leave it out.")
    with checkpoint.open("rb") as file:
        try:
            stored = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # What a file that is no checkpoint raises depends on its bytes.
            raise WavefeedError(
                f"{checkpoint}: is damaged, or holds more than tensors and plain data. Save model.state_dict() alone."
            ) from error
    weights = stored.get("state_dict", stored.get("model", stored)) if isinstance(stored, Mapping) else {}
    wanted = list(model.state_dict())
    # A wrapper, such as a LightningModule, puts its attribute's name before every key.
    prefixes = [key.removesuffix(wanted[0]) for key in weights if wanted and f".{key}".endswith(f".{wanted[0]}")]
    fitting = [prefix for prefix in prefixes if all(prefix + key in weights for key in wanted)]
    if len(fitting) > 1 and "" not in fitting:
        raise WavefeedError(f"{checkpoint}: holds several such models ({', '.join(fitting)}). Save one alone.")
    prefix = min(fitting, key=len, default="")
    own = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
    try:
        model.load_state_dict(own)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise WavefeedError(f"{checkpoint}: does not fit the model ({cause}). Check the model's arguments.") from error
