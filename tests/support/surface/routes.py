"""The facts of the HTTP API, from its OpenAPI document, and those of its WebSocket, which that leaves out."""

from collections.abc import Iterator

from rota._server.routes import doors
from rota._supervisor.inside.frames import Kind
from tests.support.surface.record import Fact

NOT_PROMISED = ("/api/v1/export/", "JobRequest.batch")
_BOUNDS = {
    "maximum": "at most {}",
    "exclusiveMaximum": "at most {} exclusive",
    "maxLength": "at most {} characters",
    "maxItems": "at most {} items",
    "minimum": "at least {}",
    "exclusiveMinimum": "at least {} exclusive",
    "minLength": "at least {} characters",
    "minItems": "at least {} items",
    "pattern": "needs the form {}",
}


def facts(document: dict) -> set[Fact]:
    walk = _Walk(document["components"]["schemas"])
    for path, operations in document["paths"].items():
        for method, operation in operations.items() if not path.startswith(NOT_PROMISED) else ():
            walk.found.update(list(walk.operation(f"{method.upper()} {path}", operation)))
    return walk.found


def door_facts() -> set[Fact]:
    (route,) = doors.router.routes
    subject = f"WEBSOCKET {route.path}"
    queries = ((subject, f"query {each.name}") for each in route.dependant.query_params)
    return {(subject, "route"), *queries, *((subject, f"frame {kind.value} is {kind.name.lower()}") for kind in Kind)}


class _Walk:
    def __init__(self, schemas: dict) -> None:
        self.found: set[Fact] = set()
        self._schemas = schemas
        self._seen: set[tuple[str, bool]] = set()

    def operation(self, subject: str, operation: dict) -> Iterator[Fact]:
        yield subject, "open to all" if operation.get("security") == [] else "route"
        for parameter in operation.get("parameters", ()):
            name = f"{parameter['in']} {parameter['name']}"
            yield from self._input(subject, name, f"{subject} {name}", parameter["schema"], parameter.get("required"))
        body = operation.get("requestBody", {})
        for media, content in body.get("content", {}).items():
            yield from self._input(subject, "body", f"{subject} body", content.get("schema", {}), body.get("required"))
            yield f"{subject} body", f"as {media}"
        for status, response in operation["responses"].items():
            for media, content in response.get("content", {}).items():
                written = " | ".join(self._types(content.get("schema", {}), taken=False))
                yield (subject, f"answers {status} {media} {written}") if status < "400" else ("errors", written)

    def _input(self, owner: str, name: str, subject: str, schema: dict, required: bool | None) -> Iterator[Fact]:
        yield (owner, f"needs {name}") if required else (subject, "optional")
        yield from ((subject, f"takes {each}") for each in self._types(schema, taken=True))
        if schema.get("default") is not None:
            yield subject, f"default {schema['default']!r}"
        for form in (schema, *schema.get("anyOf", ())):
            yield from ((subject, words.format(form[key])) for key, words in _BOUNDS.items() if key in form)

    def _types(self, schema: dict, taken: bool) -> list[str]:
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            if (name, taken) not in self._seen:
                self._seen.add((name, taken))
                self.found.update(list(self._schema(name, taken)))
            return [name]
        if "anyOf" in schema:
            return sorted(each for form in schema["anyOf"] for each in self._types(form, taken))
        if "enum" in schema or "const" in schema:
            return sorted(map(repr, schema.get("enum") or [schema["const"]]))
        if isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
            return [f"{schema['type']} of {each}" for each in self._types(inner, taken)]
        return [schema.get("type", "anything")]

    def _schema(self, name: str, taken: bool) -> Iterator[Fact]:
        schema = self._schemas[name]
        yield name, "sent" if taken else "answered"
        yield from ((name, f"may be {value!r}") for value in schema.get("enum", ()))
        for key, field in schema.get("properties", {}).items():
            if f"{name}.{key}" in NOT_PROMISED:
                continue
            if taken:
                yield from self._input(name, key, f"{name}.{key}", field, key in schema.get("required", ()))
            else:
                yield f"{name}.{key}", f"gives {' | '.join(self._types(field, taken))}"
