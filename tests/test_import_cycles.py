"""`lint-imports` finds cycles among siblings. This also finds one between a package and a module inside it."""

import graphlib

import grimp

PACKAGES = ("offramp", "offramp_bs", "offramp_rsu", "offramp_scm", "offramp_trainer", "offramp_vehicle")


def test_the_modules_can_be_put_in_an_order_in_which_each_imports_only_earlier_ones():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # A CycleError names the modules.
    assert order.index("offramp.errors") < order.index("offramp.scenario")
