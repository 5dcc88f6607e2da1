"""Task graphs in JSON and XML. In a workflow, work is run time, and a task's input is the files that it reads."""

import statistics
import warnings
from typing import Any
from xml.etree.ElementTree import Element, tostring

from offramp.errors import InputError
from offramp.inputs.graphs.graph import TaskGraph

_UNDIRECTED = "it is undirected, so it does not say what comes first"
_ASSUMED_CPU_HZ = 1e9


def read_node_link(document: dict[str, Any]) -> TaskGraph:
    """Read networkx's node-link JSON. Its own reader would make up any node that an edge names."""
    if document.get("directed") is False:
        raise InputError(_UNDIRECTED)
    edges = [(edge["source"], edge["target"], edge) for edge in document["links" if "links" in document else "edges"]]
    nodes = [(node.get("id", node.get("name", at)), node) for at, node in enumerate(document["nodes"])]
    return TaskGraph.from_attributes("node-link", nodes, edges)


def read_dagbench(document: dict[str, Any]) -> TaskGraph:
    parts = document.get("task_graph", document)
    edges = [(edge["source"], edge["target"], edge) for edge in parts["dependencies"]]
    return TaskGraph.from_attributes("dagbench", [(task["name"], task) for task in parts["tasks"]], edges)


def read_graphml(root: Element) -> TaskGraph:
    import networkx  # noqa: PLC0415

    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = networkx.parse_graphml(tostring(root, "unicode"))
    except networkx.NetworkXError as error:
        raise InputError(f"not GraphML that can be read ({error})") from None
    if not parsed.is_directed():
        raise InputError(_UNDIRECTED)
    names = [node.get("id") for node in root.findall(".//{*}node")]
    nodes = [(name, parsed.graph["node_default"] | parsed.nodes.get(name, {})) for name in names]
    edges = [(source, target, parsed.graph["edge_default"] | data) for source, target, data in parsed.edges(data=True)]
    return TaskGraph.from_attributes("graphml", nodes, edges)


def _first(item: dict[str, Any], *keys: str) -> Any:
    return next((item[key] for key in keys if key in item), None)


def read_wfformat(document: dict[str, Any]) -> TaskGraph:
    """Read a WfFormat workflow.

    From version 1.5 on, structure and measurements are apart, and tasks go by `id`. Before, they go by `name`.
    """
    workflow = document["workflow"]
    structure = workflow.get("specification", workflow)
    measured = workflow.get("execution", workflow)
    key = "id" if "specification" in workflow else "name"
    tasks = _first(structure, "tasks", "jobs")
    runs = {task[key]: task for task in _first(measured, "tasks", "jobs") or ()}
    file_sizes = {file["id"]: file.get("sizeInBytes") for file in structure.get("files", ())}
    speeds_mhz = [_first(machine.get("cpu", {}), "speedInMHz", "speed") for machine in measured.get("machines", ())]
    graph = TaskGraph("wfformat", "s", statistics.fmean([1e6 * mhz for mhz in speeds_mhz if mhz] or [_ASSUMED_CPU_HZ]))
    for task in tasks:
        reads = [(name, file_sizes.get(name)) for name in task.get("inputFiles", ())]
        writes = list(task.get("outputFiles", ()))
        for file in task.get("files", ()):
            if file["link"] == "input":
                reads.append((_first(file, "name", "id"), _first(file, "sizeInBytes", "size")))
            elif name := _first(file, "name", "id"):
                writes.append(name)
        graph.add_job(task[key], _first(runs.get(task[key], {}), "runtimeInSeconds", "runtime"), reads, writes)
    # Some files of the older versions refer to ids all the same.
    names = {task["id"]: task[key] for task in tasks if "id" in task} | {task[key]: task[key] for task in tasks}
    for task in tasks:
        for parent in task.get("parents", ()):
            graph.add_edge(names.get(parent, parent), task[key])
        for child in task.get("children", ()):
            graph.add_edge(task[key], names.get(child, child))
    graph.size_edges_by_files()
    return graph


def read_dax(root: Element) -> TaskGraph:
    graph = TaskGraph("dax", "s", _ASSUMED_CPU_HZ)
    for job in (one for one in root if one.tag.rpartition("}")[2] in ("job", "dax", "dag")):
        name = job.attrib["id"]
        profiles = {one.get("key"): one.text for one in job.findall("{*}profile")}
        uses = [
            (use.get("link"), _first(use.attrib, "file", "name"), use.get("size")) for use in job.findall("{*}uses")
        ]
        reads = [(file, size) for link, file, size in uses if link in ("input", "inout")]
        writes = [file for link, file, _ in uses if file and link in ("output", "inout")]
        graph.add_job(name, job.get("runtime", profiles.get("runtime")), reads, writes)
    for child in root.findall("{*}child"):
        for parent in child.findall("{*}parent"):
            graph.add_edge(parent.attrib["ref"], child.attrib["ref"])
    graph.size_edges_by_files()
    return graph


JSON_READERS = {"wfformat": read_wfformat, "dagbench": read_dagbench, "node-link": read_node_link}
XML_READERS = {"dax": read_dax, "graphml": read_graphml}
