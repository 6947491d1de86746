"""Titles that are negated or state their own coding, and codes in the columns of follow-up."""

import pytest

from harness.cohort.benchmark import Benchmark
from harness.cohort.load import load_cohort
from tests.cohort.tables import load_columns, load_rows, stops

EVENTS = [0, 1, 1, 1] * 10
MONTHS = list(range(1, 41))


def survival(title="dead", events=EVENTS, months=MONTHS, missing=(), **keys):
    endpoint = {"time": "months", "event": title, "name": "end"} | keys
    return load_columns({"months": months, title: events}, clinical=[], survival=[endpoint], missing=missing or [])


def count_events(cohort):
    return sum(lesion.survival["end"].event for lesion in cohort.lesions if lesion.survival)


@pytest.mark.parametrize(
    "title",
    [
        *("Censored (1=censored, 0=event)", "Event-free", "Alive/dead (1=alive)", "EventFree", "No event", "CNSR"),
        *("no_recurrence", "Not dead", "Event-free survival", "Survival/death", "Dead or alive", "Without relapse"),
        *("Death (0=yes, 1=no)", "Status (dead=0, alive=1)", "Status: 0 dead, 1 alive", "Event (0 = event)"),
        *("Status (1) alive, (0) dead", "Alive=1 dead=0 status", "alive 1 dead 0 status", "Dead (0) or alive (1)"),
        *("status_0dead_1alive", "Recurrence (yes=0)", "Status (yes=alive)", "Alive (1=yes)", "Status (1=vivo)"),
        *("Recurrence (1=N, 0=Y)", "Alive at 1 year", "未复发", "无事件", "是否存活", "死亡（0=是，1=否）"),
        *("结局(1存活,0死亡)", "状态（0为复发）", "生存/死亡", "复发(有=0,无=1)"),
        *("Recurrence yes/no (0/1)", "Death (1/0 = no/yes)", "Freedom from recurrence", "Lack of progression"),
        *("No recurrence (Y/N)", "Didn't recur", "Complete response", "Rezidivfrei", "Sans récidive", "再発なし"),
    ],
)
def test_a_title_that_leaves_the_event_open_needs_positive(title):
    [problem] = survival(title)[1]
    assert (problem.kind, problem.row, problem.column) == ("unclear event", 2, title)
    cohort, problems = survival(title, positive=[0])
    assert (count_events(cohort), problems) == (10, [])


@pytest.mark.parametrize(
    "title",
    [
        *("Death", "Status", "event_1", "dead0", "Death (0/1)", "Recurrence (yes/no)", "1-year recurrence"),
        *("Status (1=dead, 0=alive)", "Status (alive=0, dead=1)", "Recurrence (0=no, 1=yes)", "Death (no=0, yes=1)"),
        *("Censoring (0=censored, 1=event)", "Recurrence-free survival event", "Status (0=censored)", "OS event"),
        *("Status: 0-alive, 1-dead", "是否复发", "有无复发", "复发（0=无，1=有）", "生存状态(0=存活,1=死亡)"),
        *("生存状态 0存活 1死亡", "Survival status 0 alive 1 dead", "Death yes/no (1/0)", "Death/recurrence (0/1)"),
        *("是否复发(0/1)", "复发（无/有）", "Rezidiv"),
    ],
)
def test_a_title_that_agrees_with_the_usual_coding_is_read(title):
    cohort, problems = survival(title)
    assert (count_events(cohort), problems) == (30, [])


def test_cells_that_name_the_event_need_no_title():
    cohort, problems = survival("Event-free", ["dead", "alive", "alive", "alive"] * 10)
    assert (count_events(cohort), problems) == (10, [])


def test_a_group_title_counts_too():
    rows = [["", "", "Follow-up", "Event-free"], ["id", "mvi", "months", "status"]]
    rows += [[f"p{i}", i % 2, MONTHS[i], EVENTS[i]] for i in range(40)]
    [problem] = load_rows(rows, survival=[{"time": "months", "event": "status"}])[1]
    assert (problem.kind, problem.row, problem.column) == ("unclear event", 3, "status")


def labelled(title, folder, **label):
    rows = "".join(f"p{i},{value}\n" for i, value in enumerate(EVENTS))
    (folder / "t.csv").write_text(f'id,"{title}"\n{rows}', encoding="utf-8")
    cohort, problems = load_cohort(
        Benchmark(name="t", table="t.csv", patient="id", label={"column": title} | label), folder
    )
    return sum(lesion.label for lesion in cohort.lesions), problems


@pytest.mark.parametrize(
    "title",
    [
        *("No MVI", "MVI-free", "MVI negative", "MVI(-)", "MVI (0=present, 1=absent)", "MVI (0=yes)", "无MVI"),
        *("MVI阴性", "MVIneg", "MVI-ve", "MVI (+/-: 0/1)", "MVI (0/1 = yes/no)", "MVI (1=N)", "MVI(0阳1阴)"),
        *("MVI (0=invasion)", "No MVI (Y/N)", "No MVI present", "MVI absent (Y/N)", "MVI ruled out", "Keine MVI"),
    ],
)
def test_a_label_under_such_a_title_needs_its_classes(title, tmp_path):
    [problem] = labelled(title, tmp_path)[1]
    assert (problem.kind, problem.column) == ("unclear label coding", title)
    assert labelled(title, tmp_path, positive=[0], negative=[1]) == (10, [])


@pytest.mark.parametrize(
    "title",
    [
        *("MVI (0=no, 1=yes)", "MVI (+/-)", "MVI (0=M0, 1=M1/M2)", "MVI present/absent", "MVI-status", "有无MVI"),
        *("Grade (0=low, 1=high)", "MVI (0=MVI-, 1=MVI+)", "MVI（0阴性，1阳性）", "MVI (no/yes)"),
        *("MVI (M0 vs M1+M2)", "MVI+/MVI-", "MVI vs non-MVI", "MVI（阴性/阳性）", "MVI（否/是）", "MVI(-/+)"),
    ],
)
def test_a_label_under_a_usual_title_is_read(title, tmp_path):
    assert labelled(title, tmp_path) == (30, [])


@pytest.mark.parametrize(("code", "every"), [(9999, 8), (999, 8), (999, 40), (99, 8), (88, 8), (888, 40)])
def test_a_code_among_the_times_stops_until_it_is_listed(code, every):
    months = [month if i % every else code for i, month in enumerate(MONTHS)]
    assert stops(survival(months=months)[0]) == [("missing code", "months")]
    cohort, _ = survival(months=months, missing={"months": [code]})
    assert (stops(cohort), sum(not lesion.survival for lesion in cohort.lesions)) == ([], 40 // every)


@pytest.mark.parametrize("months", [[*range(1, 21), *[60] * 20], [*range(30, 2370, 60), 999], [*range(2, 80, 2), 99]])
def test_honest_times_pass(months):
    assert not survival(months=months)[0].doubts


@pytest.mark.parametrize("code", [9, -1, 99, "unknown"])
def test_an_unknown_event_is_not_taken_for_censored(code):
    assert stops(survival(events=[code, *EVENTS[1:]], positive=[1])[0]) == [("missing code", "dead")]
    assert not survival(events=[-1, 1] * 20, positive=[1])[0].doubts
