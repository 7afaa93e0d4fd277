"""Generates docs/reference from the binary's help and the doc comments of the Python package and the headers.

python make_reference.py DGM OUTPUT_DIRECTORY. scripts/docs runs it, with doxygen beside the interpreter.
"""

import ast
import json
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
CAPABILITIES = {
    "exact_density": "exact density",
    "encode": "`encode`",
    "decode": "`decode`",
    "by_column": "`score --by-column`",
    "marginalizes": "missing values without sampling",
    "interventions": "`--do` and `counterfactual`",
}
PYTHON_MODULES = {
    "_fit": "dgm",
    "_model": "dgm",
    "_results": "dgm",
    "_errors": "dgm",
    "sklearn": "dgm.sklearn",
}
HEADERS = {
    "Tables in, tables out": ["api/fit.h", "api/fitted_model.h", "api/data_source.h", "api/logger.h"],
    "Models": ["core/model.h", "models/builtins.h", "core/registry.h", "backends/evaluator.h"],
    "Files and export": ["io/model_file.h", "export/export.h", "export/torchscript.h"],
    "Training": ["train/train.h", "train/dataset.h", "train/callbacks.h", "train/target.h"],
    "Monte Carlo": ["montecarlo/estimate.h", "montecarlo/query.h"],
    "Flows": [
        "flows/flow.h",
        *(f"bijections/{name}.h" for name in ("bijection", "conditioned", "stacked", "amortized", "chain")),
    ],
}
Blocks = Iterator[str]  # of Markdown


def format_table(heading: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [list(heading), ["---"] * len(list(heading)), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def format_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def describe_commands(binary: str) -> Blocks:
    def read_help(*command: str) -> list[list[str]]:
        text = subprocess.check_output([binary, *command, "--help"], text=True)
        return [re.split(r"  +", line.strip(), maxsplit=1) for line in text.splitlines() if line[:2] == "  "]

    def format_flags(flags: Iterable[list[str]]) -> str:
        return format_table(["option", "meaning"], ([f"`{flag}`", text] for flag, text in flags))

    commands = {usage.split()[1]: (usage, summary) for usage, summary in read_help()}
    flags = {name: read_help(name) for name in commands}
    shared = [flag for flag in flags["train"] if 2 * sum(flag in own for own in flags.values()) > len(flags)]
    yield "# Commands\n\n[The command line](../command-line.md) explains the conventions that these share."
    yield format_table(
        ["command", "result"], ([f"[`{text[0]}`](#{name})", text[1]] for name, text in commands.items())
    )
    for name, (usage, _) in commands.items():
        yield f"## {name}\n\n`{usage} [OPTIONS]`"
        yield format_flags(flag for flag in flags[name] if flag not in shared)
        if any(flag in flags[name] for flag in shared):
            absent = ", ".join(f"`{flag[0].split()[0]}`" for flag in shared if flag not in flags[name])
            yield f"It also takes the [shared options](#shared-options){absent and ', except '}{absent}."
    yield "## Shared options"
    yield format_flags(shared)


def describe_models(binary: str) -> Blocks:
    models = json.loads(subprocess.check_output([binary, "models", "--json"]))
    yield "# Model capabilities and options"
    yield (
        "Every model scores, samples, imputes, predicts, takes evidence and exports. "
        "The table shows where they differ, and [Models](../models.md) helps you choose."
    )
    yield format_table(
        ["model", *CAPABILITIES.values()],
        (
            [
                f"[`{model['name']}`](#{model['name']})",
                *("yes" * model["capabilities"][key] for key in CAPABILITIES),
            ]
            for model in models
        ),
    )
    yield "Set an option with `dgm train --model NAME --set KEY=VALUE`."
    for model in models:
        yield f"## {model['name']}\n\n{format_sentence(model['summary'])}"
        rows = []
        for option in model["options"]:
            default = option["default"]
            text = ",".join(map(str, default)) if isinstance(default, list) else default
            rows.append([f"`{option['name']}`", f"`{text}`", option["type"], option["help"]])
        yield format_table(["option", "default", "values", "meaning"], rows)


def format_docstring(docstring: str) -> str:
    """Turns the entries of sections such as `Args:` into list items."""
    return re.sub(r"^    (\S+):", r"- `\1`:", re.sub(r"\n {8}", " ", docstring), flags=re.MULTILINE)


def describe_definitions(nodes: list[ast.stmt], prefix: str, level: int) -> Blocks:
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name.startswith("_"):
            continue
        yield f"{'#' * level} {prefix}.{node.name}"
        if isinstance(node, ast.FunctionDef):
            result = ast.unparse(node.returns or ast.Constant(None))
            signature = f"{node.name}({ast.unparse(node.args).removeprefix('self, ')}) -> {result}"
            lines = [textwrap.fill(signature, 110, subsequent_indent="    ")]
        else:
            lines = [ast.unparse(field) for field in node.body if isinstance(field, ast.AnnAssign)]
        if lines:
            yield "\n".join(["```", *lines, "```"])
        yield format_docstring(ast.get_docstring(node) or "")
        if isinstance(node, ast.ClassDef):
            yield from describe_definitions(node.body, node.name, level + 1)


def describe_python_package() -> Blocks:
    yield "# Python API\n\n[Python](../python.md) explains installation, and how tables are converted."
    for module, prefix in PYTHON_MODULES.items():
        nodes = ast.parse((ROOT / "python" / "dgm" / f"{module}.py").read_text()).body
        # The other modules' functions are internal.
        nodes = [node for node in nodes if isinstance(node, ast.ClassDef) or module == "_fit"]
        yield from describe_definitions(nodes, prefix, 2)


def extract_text(element: ElementTree.Element, *tags: str) -> str:
    """Returns the text of the children `tags` of a Doxygen element, with inline code in backticks."""

    def flatten(node: ElementTree.Element) -> str:
        text = (node.text or "") + "".join(flatten(child) + (child.tail or "") for child in node)
        return f"`{text}`" if node.tag == "computeroutput" else text

    return " ".join(" ".join(flatten(child) for tag in tags for child in element.findall(tag)).split())


def format_member(member: ElementTree.Element) -> str:
    declaration = extract_text(member, "type", "name") + extract_text(member, "argsstring")
    if member.get("kind") == "enum":
        declaration = (
            f"enum {member.findtext('name')}: {extract_text(member, 'enumvalue/name').replace(' ', ', ')}"
        )
    elif member.get("kind") == "typedef":
        declaration = f"using {member.findtext('name')} = {extract_text(member, 'type')}"
    elif (initializer := extract_text(member, "initializer")) not in ("", "= {}"):
        declaration += f" {initializer}"
    declaration = declaration.replace("< ", "<").replace(" >", ">")
    description = extract_text(member, "briefdescription", "detaileddescription")
    return (
        f"- `{'static ' * (member.get('static') == 'yes')}{declaration}`{description and ': '}{description}"
    )


def read_doxygen_compounds() -> list[ElementTree.Element]:
    with tempfile.TemporaryDirectory() as directory:
        settings = {
            "INPUT": f'"{ROOT / "include"}"',
            "RECURSIVE": "YES",
            "GENERATE_XML": "YES",
            "QUIET": "YES",
        }
        settings |= dict.fromkeys(
            ["GENERATE_HTML", "GENERATE_LATEX", "WARN_IF_UNDOCUMENTED", "WARN_IF_DOC_ERROR"], "NO"
        )
        configuration = "".join(f"{key} = {value}\n" for key, value in settings.items())
        doxygen = Path(sys.executable).with_name("doxygen")
        subprocess.run([doxygen, "-"], input=configuration, text=True, cwd=directory, check=True)
        files = sorted(Path(directory).glob("xml/*dgm*.xml"))
        return [compound for file in files for compound in ElementTree.parse(file).iter("compounddef")]


def describe_headers() -> Blocks:
    def select_declarations(
        elements: Iterable[ElementTree.Element], header: str
    ) -> list[ElementTree.Element]:
        """Returns the public `elements` that `header` declares, in the order of the file."""
        located = [
            (int(location.attrib["line"]), element)
            for element in elements
            for location in element.findall("location")
            if element.get("prot") == "public" and location.attrib["file"].endswith(f"dgm/{header}")
        ]
        return [element for _, element in sorted(located, key=lambda pair: pair[0])]

    compounds = read_doxygen_compounds()
    functions = [
        member
        for space in compounds
        if space.get("kind") == "namespace"
        for member in space.iter("memberdef")
    ]
    yield "# C++ API"
    yield (
        "These are the main headers. [The C++ library](../library.md) introduces them, and lists the "
        "other layers and distributions, whose headers have comments of the same form."
    )
    for section, headers in HEADERS.items():
        yield f"## {section}"
        for header in headers:
            yield f"### [dgm/{header}](../../include/dgm/{header})"
            yield "\n".join(map(format_member, select_declarations(functions, header)))
            for compound in select_declarations(compounds, header):
                yield f"#### {compound.findtext('compoundname')}"
                yield extract_text(compound, "briefdescription", "detaileddescription")
                members = select_declarations(compound.iter("memberdef"), header)
                yield "\n".join(format_member(member) for member in members if member.get("kind") != "friend")


def main() -> None:
    binary, output_directory = sys.argv[1:]
    pages = {
        "commands": describe_commands(binary),
        "models": describe_models(binary),
        "python": describe_python_package(),
        "cpp": describe_headers(),
    }
    for name, blocks in pages.items():
        text = "\n\n".join(["<!-- Generated by scripts/docs. -->", *filter(None, blocks)])
        Path(output_directory, f"{name}.md").write_text(text + "\n")


if __name__ == "__main__":
    main()
