"""The errors that a user can act on. Any other exception is a fault of ours."""


class EdgesmithError(Exception):
    """Its message is complete: it names the cause and what to do next, and needs no traceback."""

    exit_status = 2

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details  # facts from the message, as JSON values, for programs


class ModelError(EdgesmithError):
    """The model file is damaged, inconsistent or not a model."""


class UnsupportedError(ModelError):
    """The model is valid, but uses something that Edgesmith or the target cannot express."""


class OptionError(EdgesmithError):
    """An option has a value that cannot be used."""


class DataError(EdgesmithError):
    """Input, calibration or evaluation data does not fit the model."""


class BoundError(DataError):
    """The data leads a loop or a size past the bound that the model was compiled with."""


class SizeError(DataError):
    """A ranged dimension is outside its range, as when a cache is full. The run has changed nothing."""


class CacheFullError(SizeError):
    """A decoder's cache filled before it had given the tokens that were asked for."""


class BundleError(EdgesmithError):
    """A folder is not a bundle that this version can read, or cannot be written as one."""


class PackageError(EdgesmithError):
    """The bundle is fine, but does not suit the build system that it is to be packaged for."""


class UnavailableError(EdgesmithError):
    """The bundle is fine, but this machine lacks the processor or emulator that runs it."""


class DeviceError(UnavailableError):
    """A board or phone is absent, of the wrong kind, full or hung, or its link dropped."""


class ToolchainError(EdgesmithError):
    """The C compiler or the compiled program failed."""


class BudgetError(EdgesmithError):
    """No plan fits the RAM or flash that was allowed."""

    exit_status = 1


class FidelityWarning(UserWarning):
    """A quantised build's output is far from the float model's."""


class OutputWarning(UserWarning):
    """A device's outputs for the test vector are not the interpreter's."""
