"""The whole of `config/config.yaml`."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, NonNegativeInt

from tracemill.settings.base import SettingsModel
from tracemill.settings.channels import ChannelSettings
from tracemill.settings.epochs import EpochsSettings
from tracemill.settings.preprocess import PreprocessSettings
from tracemill.settings.steps.classify import ClassifySettings
from tracemill.settings.steps.components import ComponentsSettings
from tracemill.settings.steps.encoding import EncodingSettings
from tracemill.settings.steps.entropy import EntropySettings
from tracemill.settings.steps.features import FeaturesSettings
from tracemill.settings.steps.report import ReportSettings
from tracemill.settings.steps.scalogram import ScalogramSettings
from tracemill.settings.steps.spectra import SpectraSettings
from tracemill.settings.steps.spikes import SpikesSettings


class Settings(SettingsModel):
    """The settings of one session."""

    seed: NonNegativeInt = Field(default=0, lt=2**32)
    """Seeds every random choice, so that a run can be repeated exactly."""
    channels: ChannelSettings = Field(default_factory=ChannelSettings)
    preprocess: PreprocessSettings = Field(default_factory=PreprocessSettings)
    epochs: EpochsSettings = Field(default_factory=EpochsSettings)
    spectra: SpectraSettings = Field(default_factory=SpectraSettings)
    scalogram: ScalogramSettings = Field(default_factory=ScalogramSettings)
    entropy: EntropySettings = Field(default_factory=EntropySettings)
    components: ComponentsSettings = Field(default_factory=ComponentsSettings)
    spikes: SpikesSettings = Field(default_factory=SpikesSettings)
    encoding: EncodingSettings = Field(default_factory=EncodingSettings)
    features: FeaturesSettings = Field(default_factory=FeaturesSettings)
    classify: ClassifySettings = Field(default_factory=ClassifySettings)
    report: ReportSettings = Field(default_factory=ReportSettings)


class Config(Settings):
    """The settings of a study."""

    demo: bool = False
    """Simulate the demo's raw files, from `seed`, under `results/demo/`."""
    overrides: dict[str, dict[str, Any] | None] | None = None
    """Settings for single sessions, by session name. Each key given replaces the study's."""

    def for_session(self, session: str | None) -> Settings:
        """The study's settings with that session's overrides; None gives the study's own."""
        given = self.model_dump(exclude_unset=True, exclude={"demo", "overrides"})
        return Settings.model_validate(merged(given, (self.overrides or {}).get(session or "")))


def merged(base: Mapping[str, Any], changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """`base` with the keys of each section of `changes` replaced. Values are replaced whole."""
    result = _lowered(base)
    for name, value in _lowered(changes or {}).items():
        if isinstance(result.get(name), Mapping) and isinstance(value, Mapping | None):
            lower = dict if name == "overrides" else _lowered  # session names keep their case
            value = lower(result[name]) | lower(value or {})
        result[name] = value
    return result


def _lowered(values: Mapping[str, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in values.items()}
