"""Refuse a `{flags}` that would drop the very thing that sets arms apart."""

from ablagate.errors import InputError
from ablagate.study.plan import Study

_WAYS = """Say how the script takes a switch:
  flags: {{booleans: bare}}                    nothing, as it is off unless --{0} is given
  flags: {{booleans: negate}}                  --no-{0}, for tyro and BooleanOptionalAction
  flags: {{booleans: python, style: equals}}   --{0}=False, for nanoGPT and fire
  flags: {{booleans: json}}                    --{0} false
  flags: {{style: hydra}}                      {0}=false"""


def check_flags(study: Study) -> None:
    arms = [arm for arm in study.arms.values() if "{flags}" in (arm.command or ())]
    configs = [(arm, arm.config_at(point)) for arm in arms for point in arm.points]
    for arm, config in configs:
        if arm.flags and (arm.flags.booleans or arm.flags.style == "hydra"):
            continue
        for key in (key for key, value in config.items() if value is False):
            if any(other.get(key) is not False for _, other in configs):
                raise InputError(
                    f"`{arm.name}` differs by `{key}: false`, and `{{flags}}` does not know how to "
                    "write that. Left out, a switch that is on by default would stay on.",
                    at=arm.at,
                    fix=_WAYS.format(key),
                )
