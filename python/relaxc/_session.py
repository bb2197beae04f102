"""ONNX Runtime's InferenceSession."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _session_errors as errors
from ._context import FilePath
from ._core import Error
from ._model import Model, Settings, interpret
from ._module import Module
from ._providers import CPU, CUDA, ProviderOptions, Providers, choose_target, or_on_the_cpu
from ._session_interface import Interface, ModelMetadata, NodeArg
from ._session_options import ExecutionMode as ExecutionMode  # pickles of version 1 look here
from ._session_options import GraphOptimizationLevel as GraphOptimizationLevel
from ._session_options import RunOptions, SessionOptions
from ._session_source import LOG, Source
from ._session_trace import Trace
from ._session_values import IOBinding, OrtValue
from ._session_variants import Feed, Variant, Variants, shape_of

ERRORS_ONLY = 3  # ONNX Runtime's severity
PICKLE_VERSION = 2


def _by_name(sizes: Mapping[str, Any] | str | None) -> dict[str, Any]:
    """Sizes may also be spelt as on the command line, as in "x=1,3"."""
    if not isinstance(sizes, str):
        return dict(sizes or {})
    name, _, text = sizes.rpartition("=")
    return {name: text}


def _build_options(
    options: SessionOptions, target: str, declared: Mapping[str, Any] | None
) -> dict[str, Any]:
    dims = options.free_dimensions
    if declared:  # ONNX Runtime passes over the override of a dimension that the model lacks
        names = {dim for arg in declared["inputs"] for dim in arg["shape"] or ()}
        dims = {name: size for name, size in dims.items() if name in names}
    given = {"target": target, "dim": dims, **options.build_options}
    return given | {name: _by_name(given.get(name)) for name in ("shape", "dim")}


def _has_open_shape(declared: Mapping[str, Any]) -> bool:
    shapes = [arg["shape"] or [None] for arg in declared["inputs"]]
    return any(not isinstance(dim, int) for shape in shapes for dim in shape)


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
        options = self._options = sess_options or SessionOptions()
        self._trace = Trace(options.profile_file_prefix) if options.enable_profiling else None
        source = Source(path_or_bytes)
        self._model_path = None if isinstance(path_or_bytes, bytes) else source.name
        self._compile(source, choose_target(providers, provider_options))
        if options.optimized_model_filepath:  # programs go on to load this file
            Path(options.optimized_model_filepath).write_bytes(source.contents())
        if trace := self._trace:
            trace.add("Session", "session_initialization", trace.start, time.monotonic_ns())

    def _compile(self, source: Source, target: str) -> None:
        or_on_the_cpu(lambda target: self._compile_for(source, target), target)

    def _compile_for(self, source: Source, target: str) -> None:
        options = self._options
        declared = source.declarations()
        build_options = _build_options(options, target, declared)
        on_kernel = self._trace.add_kernel if self._trace else None
        settings = Settings(max(options.intra_op_num_threads, 0), on_kernel=on_kernel, seed=_seed)
        is_quiet = options.log_severity_level >= ERRORS_ONLY
        variants = Variants(source, build_options, settings, is_quiet)
        try:
            variants.build_first(declared is not None and _has_open_shape(declared))
        except errors.Fail as error:
            raise error if declared else errors.InvalidProtobuf(str(error)) from None
        first = variants.first
        if declared:
            interface = Interface.of_file(declared, build_options)
            interface = interface.refined_by(first.model) if first else interface
        else:
            assert first
            interface = Interface.of_model(first.model)
        self._adopt(interface, first, variants, first.model.target if first else target)

    def _adopt(
        self, interface: Interface, first: Variant | None, variants: Variants | None, target: str
    ) -> None:
        self._interface, self._variants, self._target = interface, variants, target
        self._latest = first  # which the next run tries first
        self._positions = {arg.name: at for at, arg in enumerate(interface.outputs)}

    def __getstate__(self) -> dict[str, Any]:
        """The model's file is pickled too only if it declares that further builds may be needed."""
        variants = copy.copy(self._variants)
        if variants and variants.first and not self._interface.initializers:
            variants.source = None
        return {**vars(self), "_variants": variants, "version": PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any] | tuple[Model, SessionOptions]) -> None:
        if isinstance(state, tuple):  # version 1
            self._adopt_model(*state)
        elif state.pop("version") > PICKLE_VERSION:
            raise Error("this session was pickled by a later version of relaxc")
        else:
            vars(self).update(state)

    def _adopt_model(self, model: Model, options: SessionOptions) -> None:
        """Serves one model, and never builds."""
        self._options = options
        self._trace = self._model_path = None
        self._adopt(Interface.of_model(model), Variant(model), None, model.target)

    @classmethod
    def _interpreting(cls, module: Module) -> "InferenceSession":
        """A session that runs in the reference interpreter."""
        session = cls.__new__(cls)
        session._adopt_model(interpret(module, seed=_seed), SessionOptions())
        return session

    # Running.

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them for None."""
        outputs = self._run(input_feed, None, run_options)
        return [outputs[self._position(name)] for name in output_names] if output_names else outputs

    def _position(self, output: str) -> int:
        if output not in self._positions:
            known = list(self._positions)
            raise errors.InvalidArgument(f"there is no output '{output}'; there are {known}")
        return self._positions[output]

    def _run(
        self, feed: Feed, places: tuple[Any, ...] | None, options: RunOptions | None
    ) -> list[Any]:
        stop = options._stop if options else None
        if stop and stop[0]:
            raise errors.Fail("the call was told to terminate")
        start = time.monotonic_ns() if self._trace else 0
        variant = self._latest or self._variant_for(feed)
        while True:
            try:
                outputs = variant.run(feed, places, stop)
                break
            except Error as error:
                # A build checks its inputs before it does anything, so another may take over.
                tried, variant = variant, self._variant_for(feed)
                if variant is tried:
                    raise errors.of_running(error) from error.__cause__
        self._latest = variant
        if self._trace:
            self._trace.add("Session", "model_run", start, time.monotonic_ns())
        return outputs

    def _variant_for(self, feed: Feed) -> Variant:
        interface = self._interface
        required = [arg.name for arg in interface.inputs if not arg.type.startswith("optional")]
        if missing := [name for name in required if name not in feed]:
            message = f"the inputs {missing} are missing from the feed {list(feed)}"
            raise errors.BadFeed(message) from None
        args = {arg.name: arg for arg in interface.inputs + interface.initializers}
        for name, value in feed.items():
            if name not in args:
                raise errors.BadFeed(
                    f"there is no input '{name}'; there are {list(args)}"
                ) from None
            declared = args[name].shape
            shape = shape_of(value) if declared else None
            if shape is not None and len(shape) != len(declared):
                message = f"'{name}' must have the shape {declared}, but has {list(shape)}"
                raise errors.InvalidArgument(message) from None
        if self._variants:
            return self._variants.for_feed(interface, feed)
        assert self._latest
        return self._latest

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a thread of its own, which then calls `callback(outputs, user_data, error)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, name="relaxc run_async").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("this IOBinding belongs to another session")
        bound = iobinding._places
        if not bound:
            raise errors.InvalidArgument("no output is bound")
        places = tuple(bound.get(arg.name) for arg in self._interface.outputs)
        is_supplied = any(place is not None for place in places)
        outputs = self._run(iobinding._feed, places if is_supplied else None, run_options)
        iobinding._outputs = {name: outputs[self._positions[name]] for name in bound}

    # Facts about the model and the session.

    def get_inputs(self) -> list[NodeArg]:
        return _copies(self._interface.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _copies(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _copies(self._interface.initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._interface.model_metadata()

    def get_session_options(self) -> SessionOptions:
        return self._options

    def end_profiling(self) -> str:
        """Writes the trace, and gives the file's name; "" unless the session is profiling."""
        return self._trace.finish() if self._trace else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._trace.wall_start if self._trace else 0

    # Providers.

    def get_providers(self) -> list[str]:
        return [CUDA, CPU] if self._target == "cuda" else [CPU]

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
        if not self._variants or not self._variants.source:
            raise Error("a session that was unpickled cannot change its providers")
        self._compile(self._variants.source, target)

    def enable_fallback(self) -> None:
        """Does nothing: a run that fails is never tried on another provider."""

    disable_fallback = enable_fallback


def _copies(args: Sequence[NodeArg]) -> list[NodeArg]:
    return [NodeArg(arg.name, arg.type, list(arg.shape)) for arg in args]


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger "relaxc", from 0 (verbose) to 4 (fatal)."""
    LOG.setLevel(logging.DEBUG + 10 * severity)


_seed: int | None = None


def set_seed(seed: int) -> None:
    """Makes the random operators of the sessions that are created from now on repeat."""
    global _seed
    _seed = seed
