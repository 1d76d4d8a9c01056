"""Traced functions that are cheap to call, and that the seeds of one config can share."""

import collections
import contextlib
import contextvars
import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework.constant_op import convert_to_eager_tensor

from pe_agents.runtime import xla_thread

_SHORT_SECONDS = 0.003


class _Trace(NamedTuple):
    function: tf.types.experimental.ConcreteFunction  # From flat inputs to flat outputs.
    outputs: Any  # Their structure.
    captures: list[Any]  # Its further inputs, which are mostly the handles of variables.


class Program:
    """`function`, traced for arguments like `specs`. They may be NumPy arrays.

    Calling a `tf.function` costs more than a small network's update. This goes straight to the
    runtime, which is private but pinned, and so records no gradient.
    """

    def __init__(self, function: Callable[..., Any], *specs: Any, jit_compile: bool) -> None:
        self._function, self._specs, self._jit_compile = function, specs, jit_compile
        self._inputs = [(tuple(x.shape), x.dtype) for x in tf.nest.flatten(specs)]
        cache = _CACHE.get()
        trace = cache.lend(function.__qualname__, lambda: self._own) if cache else self._own
        self._trace, self._name = trace, trace.function.name
        self._count = len(trace.function.outputs)
        self.outputs, self._pack = trace.outputs, packer(trace.outputs)
        self._seconds = math.inf  # Of the last call.

    def __call__(self, *arguments: Any) -> Any:
        leaves = tf.nest.flatten(arguments)
        results = self._own.function(*leaves) if tf.inside_function() else self.run_flat(leaves)
        return self._pack(iter(results))

    def run_flat(self, leaves: Sequence[Any]) -> list[tf.Tensor]:
        run = functools.partial(self._call_runtime, leaves)
        if not self._jit_compile or "GPU" in context.context().device_name:
            return run()
        start = time.perf_counter()
        results = xla_thread.call(run, is_short=self._seconds < _SHORT_SECONDS)
        self._seconds = time.perf_counter() - start
        return results

    def _call_runtime(self, leaves: Sequence[Any]) -> list[tf.Tensor]:
        runtime, inputs = context.context(), []
        for value, (shape, dtype) in zip(leaves, self._inputs, strict=True):
            tensor = convert_to_eager_tensor(value, runtime, dtype)
            if tensor._shape_tuple() != shape:
                raise ValueError(f"an array has the shape {tensor.shape} instead of {shape}")
            inputs.append(tensor)
        return runtime.call_function(self._name, inputs + self._trace.captures, self._count) or []

    @functools.cached_property
    def _own(self) -> _Trace:
        structure: list[Any] = []

        def flat(*leaves: tf.Tensor) -> list[tf.Tensor]:
            results = self._function(*tf.nest.pack_sequence_as(self._specs, leaves))
            results = () if results is None else results
            structure[:] = [tf.nest.map_structure(lambda _: None, results)]
            return tf.nest.flatten(results)

        flat.__name__ = self._function.__name__
        traced = tf.function(flat, autograph=False, jit_compile=self._jit_compile)
        function = traced.get_concrete_function(*(tf.TensorSpec(*x) for x in self._inputs))
        return _Trace(function, structure[0], function.captured_inputs)


def packer(structure: Any) -> Callable[[Iterator[Any]], Any]:
    """`tf.nest.pack_sequence_as` for one structure, in a tenth of its time."""
    if not tf.nest.is_nested(structure):
        return next
    if isinstance(structure, Mapping):
        entries = [(key, packer(structure[key])) for key in sorted(structure)]

        def pack_mapping(leaves: Iterator[Any]) -> dict[Any, Any]:
            values = {key: pack(leaves) for key, pack in entries}
            return {key: values[key] for key in structure}

        return pack_mapping
    parts, make = list(map(packer, structure)), getattr(structure, "_make", type(structure))
    return lambda leaves: make([pack(leaves) for pack in parts])


def batched(specs: Any, size: int) -> Any:
    return tf.nest.map_structure(lambda x: tf.TensorSpec([size, *x.shape], x.dtype), specs)


class ProgramCache:
    """Lends the programs of one run, traced and compiled, to later ones.

    A borrowed program runs on the borrower's own variables, matched by their order of creation.
    So the runs must differ in nothing but those variables' values.
    """

    def __init__(self) -> None:
        self._traces: dict[tuple, _Trace] = {}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """For the whole of one run."""
        self._handles: list[tf.Tensor] = []
        self._specs: list[tuple] = []
        self._calls = collections.Counter[str]()
        token = _CACHE.set(self)
        try:
            with tf.variable_creator_scope(self._note):
                yield
        finally:
            _CACHE.reset(token)
            self._handles.clear()

    def lend(self, name: str, make: Callable[[], _Trace]) -> _Trace:
        self._calls[name] += 1
        key = (name, self._calls[name], *self._specs)
        if kept := self._traces.get(key):
            own = [self._handles[x] if isinstance(x, int) else x for x in kept.captures]
            return kept._replace(captures=own)
        places = {id(handle): place for place, handle in enumerate(self._handles)}
        trace = make()
        captures = [places.get(id(x), x) for x in trace.captures]
        if all(isinstance(x, int) or x.dtype != tf.resource for x in captures):
            self._traces[key] = trace._replace(captures=captures)
        return trace

    def _note(self, create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        variable = create(**options)
        self._handles.append(variable.handle)
        self._specs.append((tuple(variable.shape), variable.dtype))
        return variable


_CACHE = contextvars.ContextVar[ProgramCache | None]("cache", default=None)
