"""What each of a user's own rules gets and changes, and what is said when one is wrong."""

import math
import re
import signal
import types

import numpy as np
import pytest

import offramp
from offramp import InputError
from support import listed, subtask, task

ONE = listed(svs=[60], tasks=[task("t", "rv-0", subtask("a", 1e5, 1e8), deadline_s=9)])
SMALL = {"slots": 2, "request_vehicles": {"count": 4}, "rsus": {"discipline": "custom"}}
RULES = ("task_cost", "link_rate_bps", "run_s", "compute_energy_j", "queue_key", "admits")

EACH_WAY = pytest.mark.parametrize("marked", [lambda function: function, offramp.compiled], ids=["plain", "compiled"])
EACH_ENGINE = pytest.mark.parametrize("engine", ["model", "protocol"])


def tasks_of(scenario, policy, engine="model", **rules):
    return offramp.simulate(scenario, policy, rules=rules, engine=engine, tasks=True)["tasks"]


def queueing(**rsu):
    """Four tasks that reach a busy RSU, in the order of their names."""
    cycles = [6e9, 3e9, 1e9, 2e9]
    tasks = [task(f"t{at}", f"rv-{at}", subtask("a", 0, one), release_s=at / 10) for at, one in enumerate(cycles)]
    return listed(rsus=[{"x_m": 100, "cpu_hz": 6e9} | rsu], rvs=[50] * 4, tasks=tasks)


def refusal(scenario=ONE, policy="mec", **options):
    with pytest.raises(InputError) as caught:
        offramp.simulate(scenario, policy, **options)
    return str(caught.value)


def written(folder, text, name="study.py"):
    (folder / name).write_text(text)
    return folder / name


@EACH_WAY
def test_rules_that_return_their_defaults_change_nothing(marked):
    own = offramp.simulate(SMALL, "greedy", rules={name: marked(lambda facts: facts.default) for name in RULES})
    built_in = offramp.simulate(SMALL, "greedy", overrides=["rsus.discipline=fifo"])
    assert own["own_rules"] == list(RULES)
    assert {key: own[key] for key in built_in} == built_in


@EACH_WAY
@EACH_ENGINE
def test_a_links_rate_sets_both_the_estimate_and_the_upload(marked, engine):
    seen = []

    def choose(decision):
        seen.extend(place.inputs_s for place in decision.places)
        return "mec"

    tasks = tasks_of(ONE, choose, engine, link_rate_bps=marked(lambda link: 2e6 if link.is_v2v else 1e6))
    assert tasks["t"]["subtasks"]["a"]["upload_s"] == pytest.approx(0.8)
    assert seen == pytest.approx([0, 0.8, 0.4])


def by_size(link):
    return 1e12 / link.size_bytes


@pytest.mark.parametrize(
    "rule",
    [
        lambda link: 1e8 / link.distance_m,
        lambda link: 1e12 / link.size_bytes,
        lambda link: 1e7 * (0.01 + link.random),
        lambda link: 1e12 / link[8],
        lambda link: by_size(link),
    ],
)
def test_a_compiled_rule_for_a_link_ranks_subtasks_as_a_plain_one_does(rule):
    """A compiled one is asked once for a whole task, if it cannot tell the subtasks apart."""
    subtasks = [subtask(f"s{at}", 1e5 * (at * 3 % 7), 1e7 * (at * 5 % 7 + 1)) for at in range(7)]
    scenario = listed(svs=[60], tasks=[task("t", "rv-0", *subtasks)])
    plain = tasks_of(scenario, "greedy", link_rate_bps=rule)
    assert tasks_of(scenario, "greedy", link_rate_bps=offramp.compiled(rule)) == plain


@EACH_WAY
@EACH_ENGINE
@pytest.mark.parametrize(("policy", "more_s"), [("local", 1), ("mec", 2)])
def test_a_jobs_seconds_are_the_rules(marked, engine, policy, more_s):
    slower = tasks_of(ONE, policy, engine, run_s=marked(lambda job: job.default + (1 if job.is_local else 2)))
    assert slower["t"]["delay_s"] == pytest.approx(tasks_of(ONE, policy)["t"]["delay_s"] + more_s)


@EACH_WAY
@EACH_ENGINE
def test_a_jobs_energy_is_the_rules(marked, engine):
    tasks = tasks_of(ONE, "local", engine, compute_energy_j=marked(lambda job: job.cycles / 1e7))
    assert tasks["t"]["energy_j"] == pytest.approx(10)


@EACH_WAY
@EACH_ENGINE
def test_the_lowest_key_goes_first(marked, engine):
    tasks = tasks_of(queueing(discipline="custom"), "mec", engine, queue_key=marked(lambda job: job.cycles))
    assert sorted(tasks, key=lambda name: tasks[name]["subtasks"]["a"]["compute_start_s"]) == ["t0", "t2", "t3", "t1"]


@EACH_WAY
def test_a_computer_rejects_what_the_rule_does_not_admit(marked):
    tasks = tasks_of(queueing(), "mec", admits=marked(lambda job: job.work_left_s + job.cycles / job.cpu_hz <= 1.2))
    assert [one["failure"] for one in tasks.values()] == ["", "rejected", "", ""]


@EACH_WAY
@EACH_ENGINE
def test_a_cost_may_be_negative_and_go_by_attributes(marked, engine):
    tasks = [task("t", "rv-0", attributes={"worth": 7})]
    scenario = listed(rvs=[{"x_m": 50, "attributes": {"rank": 2}}], tasks=tasks)

    def task_cost(task):
        rank = task.vehicle_attributes.rank if math.isnan(task.attributes.rank) else 0.0
        return task.delay_s - task.attributes.worth * rank

    row = tasks_of(scenario, "mec", engine, task_cost=marked(task_cost))["t"]
    assert row["cost"] == pytest.approx(row["delay_s"] - 14)


@EACH_ENGINE
def test_an_argument_has_plain_values_and_may_be_kept(engine):
    jobs = []
    tasks_of(queueing(), "mec", engine, admits=lambda job: jobs.append(job) or True)
    assert [(job.cycles, job.jobs) for job in jobs] == [(6e9, 0), (3e9, 1), (1e9, 2), (2e9, 3)]
    assert [type(value) for value in (jobs[0].cycles, jobs[0].jobs, jobs[0].is_local)] == [float, int, bool]
    assert jobs[0].default is True


@pytest.mark.parametrize("answer", [2, np.float32(2), np.array(2.0)])
def test_any_kind_of_number_will_do(answer):
    assert tasks_of(ONE, "local", run_s=lambda job: answer)["t"]["delay_s"] == 2


@EACH_WAY
def test_a_key_may_be_infinite_only_for_a_job_that_is_never_due(marked):
    busy = queueing(discipline="custom", background={"rate_hz": 5, "cycles": 1e8})
    by_deadline = queueing(discipline="deadline", background={"rate_hz": 5, "cycles": 1e8})
    assert tasks_of(busy, "mec", queue_key=marked(lambda job: job.due_s)) == tasks_of(by_deadline, "mec")
    assert "returned inf" in refusal(busy, rules={"queue_key": marked(lambda job: math.inf)})


@EACH_ENGINE
@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("task_cost", math.nan),
        ("task_cost", -math.inf),
        ("task_cost", "3"),
        ("task_cost", 10**400),
        ("link_rate_bps", 0.0),
        ("link_rate_bps", False),
        ("run_s", -1.0),
        ("run_s", None),
        ("compute_energy_j", np.ones(2)),
        ("admits", None),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_wrong_answer_names_the_rule(engine, name, answer):
    words = refusal(rules={name: lambda facts: answer}, engine=engine)
    assert re.match(rf"rule `{name}` \(test_rules.py, line \d+\) returned .*, but must return", words)


@pytest.mark.parametrize("mark", ["", "@offramp.compiled"], ids=["plain", "compiled"])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 / (job.cycles - job.cycles)", r"ZeroDivisionError: .*\(study.py, line 5\). Its job had cycles=1e\+08"),
        ("job.cycle", r"line 5.* a job has no `cycle` \(did you mean `cycles`\?\)"),
        ("job.attributes.bits", r"line 5.* the scenario gives no attribute `bits`"),
        ("(1.0, 2.0)[int(job.cycles)]", r"IndexError: .*line 5"),
        ("-job.default", r"returned -0\.\d+, but must return a finite number, at least 0"),
        ("None", r"[Nn]one, but must return"),
        ("None if job.cycles else 1.0", r"returned None"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, mark, body, words):
    file = written(tmp_path, f"import offramp\n\n{mark}\ndef run_s(job):\n    return {body}\n")
    assert re.match(f"rule `run_s`.*{words}", refusal(rules=file))


def test_what_numba_cannot_compile_is_refused_before_a_folder_is_made(tmp_path):
    text = "import offramp, fractions\n@offramp.compiled\ndef run_s(job):\n    return float(fractions.Fraction(1))\n"
    words = refusal(rules=written(tmp_path, text), out=tmp_path / "run")
    assert words.startswith("rule `run_s` (study.py, line 4) cannot be compiled") and "\n" not in words
    assert not (tmp_path / "run").exists()


def test_a_compiled_rule_calls_its_files_functions_with_their_present_values():
    module = types.ModuleType("study")
    exec("def seconds(): return SECONDS\ndef run_s(job): return seconds()", vars(module))
    offramp.compiled(module.run_s)
    for module.SECONDS in (2.0, 3.0):
        assert offramp.simulate(ONE, "local", rules=module)["mean_delay_s"] == module.SECONDS


def test_a_compiled_rule_is_compiled_again_only_if_what_it_reads_has_changed(monkeypatch):
    figures = types.ModuleType("figures")
    figures.SECONDS = np.ones(2)
    rules = {"run_s": offramp.compiled(lambda job: figures.SECONDS[0])}
    assert offramp.simulate(ONE, "local", rules=rules)["mean_delay_s"] == 1
    figures.SECONDS[0] = 2
    assert offramp.simulate(ONE, "local", rules=rules)["mean_delay_s"] == 2
    monkeypatch.delattr("numba.cfunc")
    assert offramp.simulate(ONE, "local", rules=rules)["mean_delay_s"] == 2


def test_ctrl_c_leaves_a_rule_and_the_kernel():
    with pytest.raises(KeyboardInterrupt):
        offramp.simulate(SMALL, "mec", rules={"queue_key": lambda job: signal.raise_signal(signal.SIGINT)})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def choose(decision): ...", "has no rule; the rules are functions called task_cost, "),
        ("def run_s(job): ...\ndef task_costs(task): ...", "`task_costs`.* did you mean `task_cost`"),
        ("def link_rate(link): ...", "did you mean `link_rate_bps`"),
        ("run_s = 3", "`run_s` must be a function of one job"),
        ("def run_s(job) ...", "cannot be loaded: SyntaxError.*line 1"),
        ("def run_s(): ...", "rule `run_s` failed: TypeError"),
        ("import sys\ndef run_s(job): sys.exit(0)", "rule `run_s` failed: SystemExit"),
        ("def queue_key(job): ...", "no computer has `discipline: custom`"),
    ],
)
def test_a_file_that_is_wrong_is_refused(tmp_path, text, words):
    assert re.search(words, refusal(rules=written(tmp_path, text)))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"taskcost": abs}, "did you mean `task_cost`"),
        (abs, "a file, a module or a dictionary"),
        ("missing.py", "No such file"),
        ("missing/kept-rules.json", "No such file"),
        ("rules.yaml", "give a Python file"),
    ],
)
def test_what_holds_no_rules_is_refused(rules, words):
    assert words in refusal(rules=rules)


@pytest.mark.parametrize("text", ['{"name": "rules.py", "fi', "{}"])
def test_a_damaged_copy_of_a_runs_rules_is_refused(tmp_path, text):
    (tmp_path / "kept-rules.json").write_text(text)
    assert "no longer as offramp wrote it" in refusal(rules=tmp_path / "kept-rules.json")


@pytest.mark.parametrize("rules", [None, {"run_s": abs}])
def test_a_custom_discipline_needs_its_rule(rules):
    assert "`rsus` has `discipline: custom`, which needs a rule `queue_key(job)`" in refusal(SMALL, rules=rules)


def test_a_file_may_have_a_helper_with_a_name_like_a_rules_and_import_its_neighbours_late(tmp_path):
    text = "def run_s(job):\n    return admit()\ndef admit():\n    import figures\n    return figures.SECONDS\n"
    for seconds in (2, 3):
        folder = tmp_path / str(seconds)
        folder.mkdir()
        written(folder, f"SECONDS = {seconds}", "figures.py")
        assert offramp.simulate(ONE, "local", rules=written(folder, text))["mean_delay_s"] == seconds
