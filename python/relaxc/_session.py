"""ONNX Runtime's interface, so that `import relaxc as ort` is enough."""

import enum
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._context import FilePath
from ._core import Error
from ._edge import EDGE_KEY, with_edge
from ._model import Model, Port, Settings, compile_library
from ._module import Module, parse
from ._providers import CPU, CUDA, ProviderOptions, Providers, choose_target, or_on_the_cpu


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """The first three fields take effect. The others tune ONNX Runtime alone, and are ignored."""

    intra_op_num_threads: int = 0
    free_dimensions: dict[str, int] = field(default_factory=dict)
    build_options: dict[str, Any] = field(default_factory=dict)

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    config_entries: dict[str, str] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.free_dimensions[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self.config_entries:
            raise Error(f"the session options have no entry '{key}'")
        return self.config_entries[key]


@dataclass(slots=True)
class RunOptions:
    """Accepted by `InferenceSession.run`, and ignored."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        pass


@dataclass
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(port: Port) -> NodeArg:
    dtype = port.dtype or "undefined"
    element = {"float32": "float", "float64": "double"}.get(dtype, dtype.replace("_", ""))
    tensor = f"tensor({element})"
    return NodeArg(
        port.name, tensor if port.kind == "tensor" else f"seq({tensor})", list(port.shape or ())
    )


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if type(value) is tuple else value


def _read_bytes(data: bytes, options: SessionOptions) -> Module:
    read = functools.partial(parse, data, filename="<bytes>")
    try:
        return read(**{"dim": options.free_dimensions, **options.build_options})
    except Error:
        if not options.free_dimensions:
            raise
    # ONNX Runtime passes over the override of a dimension that the model lacks, and the reader
    # does not. The build then fixes those that are there.
    return read(**options.build_options)


class InferenceSession:
    """A compiled model. One session serves any number of threads, survives fork and pickles."""

    def __init__(
        self,
        path_or_bytes: FilePath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **ignored: Any,
    ) -> None:
        self._source = path_or_bytes
        self._compile(sess_options or SessionOptions(), choose_target(providers, provider_options))

    def _compile(self, options: SessionOptions, target: str) -> None:
        or_on_the_cpu(lambda target: self._compile_for(options, target), target)

    def _compile_for(self, options: SessionOptions, target: str) -> None:
        path_or_bytes = self._source
        build_options = {"target": target, "dim": options.free_dimensions, **options.build_options}
        source: Module | FilePath
        if isinstance(path_or_bytes, bytes):
            source = _read_bytes(path_or_bytes, options)
        else:
            source = path_or_bytes
        library = compile_library(source, build_options)
        model = Model(library, Settings(max(options.intra_op_num_threads, 0)))
        self.__setstate__((model, options))

    def __getstate__(self) -> tuple[Model, SessionOptions]:
        return self._model, self._options

    def __setstate__(self, state: tuple[Model, SessionOptions]) -> None:
        self._model, self._options = state
        main = self._model["main"]
        self._call, self._number = main._call, main._number
        self._inputs = main.inputs
        self._several = main.output.kind == "tuple"
        self._outputs = main.output.fields if self._several else (main.output,)
        self._positions = {port.name: at for at, port in enumerate(self._outputs)}
        self._only_tensors = all(port.kind == "tensor" for port in self._outputs)
        names = [port.name for port in self._inputs]
        self._pick: Callable[[Mapping[str, Any]], tuple[Any, ...]]
        self._call = with_edge(self._call, self._model.metadata, names, list(self._positions))
        if len(names) > 1:
            self._pick = operator.itemgetter(*names)
        else:
            self._pick = (lambda feed: (feed[names[0]],)) if names else (lambda feed: ())

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them for None."""
        try:
            args = self._pick(input_feed)
        except KeyError:
            args = self._checked_inputs(input_feed)
        if len(args) != len(input_feed):
            args = self._checked_inputs(input_feed)
        result = self._call(self._number, args)
        outputs = list(result) if self._several else [result]
        if not self._only_tensors:
            outputs = [_as_lists(output) for output in outputs]
        if not output_names:
            return outputs
        try:
            return [outputs[self._positions[name]] for name in output_names]
        except KeyError as error:
            raise Error(f"there is no output {error}; there are {list(self._positions)}") from None

    def _checked_inputs(self, feed: Mapping[str, Any]) -> tuple[Any, ...]:
        names = [port.name for port in self._inputs]
        # An optional input, whose kind is not known, may be left out.
        missing = [p.name for p in self._inputs if p.name not in feed and p.kind != "any"]
        if missing:
            raise _BadFeed(f"the inputs {missing} are missing from the feed {list(feed)}")
        for name in feed:
            if name not in names:
                raise _BadFeed(f"there is no input '{name}'; there are {names}")
        return tuple(feed.get(name) for name in names)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Always empty: initializers are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        custom = dict(self._model.metadata)
        custom.pop(EDGE_KEY, None)
        texts = ["producer_name", "graph_name", "domain", "description", "graph_description"]
        return ModelMetadata(
            **{name: custom.pop(name, "") for name in texts},
            version=int(custom.pop("version", 2**63 - 1)),
            custom_metadata_map=custom,
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CUDA, CPU] if self._model.target == "cuda" else [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
    ) -> None:
        target = choose_target(providers, provider_options)
        if (target == "cuda") == (CUDA in self.get_providers()):
            return
        if not hasattr(self, "_source"):
            raise Error("a session that was unpickled cannot change its providers")
        self._compile(self._options, target)


class _BadFeed(Error, ValueError):
    """Also a ValueError, which is what ONNX Runtime raises."""


def set_default_logger_severity(severity: int) -> None:
    """Does nothing: relaxc reports through exceptions and Python's warnings."""
