# ruff: noqa: RUF001
"""Text in any script, labels that look alike, and lists."""

from dataclasses import replace

import pytest
from graded import grade, task_of
from scripted import ScriptedEngine

from see_local.program import Reply, Row
from see_local.program.reading.extraction import Pattern
from see_local.scoring.grading import Grading
from see_local.scoring.metrics.base import Case

TEXT_METRICS = ["exact", "contains", "set", "f1"]


@pytest.mark.parametrize("metric", TEXT_METRICS)
@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("北京。", "北京"), ("「東京」", "東京"), ("“北京”。", "北京"), ("《红楼梦》", "红楼梦"),
        ("答案：北京", "北京"), ("« Paris »", "Paris"), ("„Berlin“", "Berlin"), ("दिल्ली।", "दिल्ली"),
        ("لاہور۔", "لاہور"), ("**กรุงเทพ**", "กรุงเทพ"), ("\u200fالقاهرة.", "القاهرة"),
        ("ＡＢＣ１", "abc1"), ("ﾄｳｷｮｳ", "トウキョウ"), ("don’t", "don't"), ("A−", "A-"),
        ("iPhone 手机", "iPhone手机"), ("İstanbul", "istanbul"), ("STRASSE", "Straße"),
        ("МОСКВА", "Москва"), ("```\n北京\n```", "北京"), ("~~~text\nOslo\n~~~", "Oslo"),
        ("Oslo", "```\nOslo\n```"), ("❤️", "❤"),
    ],
)  # fmt: skip
def test_a_script_s_own_punctuation_and_forms_change_no_score(metric, reply, gold):
    assert grade(metric, reply, gold).score == 1


@pytest.mark.parametrize("metric", TEXT_METRICS)
@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("काम", "कम"), ("दिल्ली", "दिल"), ("कमी", "कम"), ("ข้าว", "ขาว"), ("ป่า", "ป"), ("عَلَم", "عِلْم"),
        ("año", "ano"), ("👍", "👎"),
    ],
)  # fmt: skip
def test_a_combining_mark_makes_another_word(metric, reply, gold):
    assert grade(metric, reply, gold).score < 1


@pytest.mark.parametrize(("reply", "gold"), [("Yes!", "yes"), ("¡Sí!", "sí"), ("北京！", "北京")])
def test_an_exclamation_mark_is_dropped(reply, gold):
    assert grade("exact", reply, gold).score == 1


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("首都は東京です。", "東京"), ("เมืองหลวงคือกรุงเทพครับ", "กรุงเทพ"),
        ("수도는 서울입니다.", "서울"), ("राजधानी दिल्ली है।", "दिल्ली"),
        ("العاصمة هي القاهرة، طبعا", "القاهرة"), ("أسكن بالقاهرة", "القاهرة"), ("我用Python写的", "Python"),
        ("一共15个", "15"), ("It is **C**, I think.", "C"), ("Use C++.", "C++"),
        ("Paris—the capital", "Paris"), ("It is *very good*.", "good"), ("No, Paris.", "Paris"),
        ("Hm...Paris", "Paris"), ("Is it Paris's?", "Paris"), ("非常满意", "满意"), ("It costs $5.", "5"),
        ("It is **New** York", "New York"),
    ],
)  # fmt: skip
def test_contains_finds_a_whole_word(reply, gold):
    assert grade("contains", reply, gold).score == 1


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("一共150个", "15"), ("一共十五个", "五"), ("インドネシアです", "インド"), ("불만족입니다", "만족"),
        ("เขา", "ขา"), ("It is C#.", "C"), ("It got an A*.", "A"), ("It got an A-.", "A"),
        ("It is .5", "5"), ("It is 3/4", "4"), ("It is C++", "C+"), ("I can't", "can"),
        ("It is a dog", "A"), ("It is not **urgent**", "urgent"), ("不是北京", "北京"), ("不满意", "满意"),
        ("東京ではありません", "東京"), ("ไม่ดี", "ดี"), ("nicht gut", "gut"),
    ],
)  # fmt: skip
def test_contains_ignores_a_part_of_a_word_and_a_negated_word(reply, gold):
    assert grade("contains", reply, gold).score == 0


@pytest.mark.parametrize(
    ("reply", "gold", "score"),
    [
        ("北京大学", "北京", 2 / 3), ("नई दिल्ली", "दिल्ली", 2 / 3), ("काम", "कम", 0),
        ("use C", "use C++", 0.5), ("5", ".5", 0),
    ],
)  # fmt: skip
def test_f1_counts_words_or_else_characters(reply, gold, score):
    assert grade("f1", reply, gold).score == pytest.approx(score)


@pytest.mark.parametrize("metric", ["exact", "contains", "set", "macro-f1"])
@pytest.mark.parametrize(
    "labels",
    [
        ("positive", "very positive", "not positive"), ("A", "A*", "A**", "B"), ("C", "C#", "C++"),
        ("A", "A+", "A-"), (".5", "5", "-5", "5%"), ("满意", "非常满意", "不满意"), ("*", "**", "***"),
        ("5'", '5"', "5"), ("+", "-", "?"), ("net", ".net"), ("e4", "e4!"), ("go", "go!"), ("<50K", ">50K"),
        ("York", "New York", "New York City"),
    ],
)  # fmt: skip
def test_labels_that_look_alike_stay_distinct(metric, labels):
    assert metric == "set" or len(task_of(metric, *labels * 3).answers.labels) == len(labels)
    frames = ["{}", "{}.", "Answer: {}", '"{}"', *["I would say {} here."] * (metric == "contains")]
    for given in labels:
        for frame in frames + ["**{}**", "**Answer: {}**"] * bool(given.strip("*")):
            scores = {gold: grade(metric, frame.format(given), gold, labels=labels).score for gold in labels}
            assert scores == {gold: gold == given for gold in labels}, frame.format(given)


@pytest.mark.parametrize(
    ("reply", "status"),
    [("positive or very positive", "invalid"), ("It is not very positive", "ok"), ("very positive", "ok")],
)
def test_a_label_inside_another_counts_only_where_it_stands_alone(reply, status):
    cell = grade("contains", reply, "positive", labels=("positive", "very positive"))
    assert (cell.score, cell.status) == (0, status)


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("3,400, 1,200", "1,200; 3,400"), ("3400 and 1200", "1,200, 3,400"), ("3,2,1", "1, 2, 3"),
        ("2,5; 1,5", "1,5; 2,5"), ("上海、北京", "北京，上海"), ("北京、上海和广州。", "广州；北京；上海"),
        ("دبي، القاهرة", "القاهرة؛ دبي"), ("oil, salt and pepper", "salt and pepper, oil"),
        ("oil and salt and pepper", "salt and pepper; oil"), ("hen, cat, and dog", "cat, dog and hen"),
        ("hen; cat; and dog", "cat, dog, hen"), ("hen; cat, dog", "cat, dog, hen"),
        ("1. Rome, Italy\n2. Lima, Peru", "Lima, Peru; Rome, Italy"), ("g(c), f(a, b)", "f(a, b), g(c)"),
        ("['b', 'a']", "a, b"), ('"b", "a"', "a, b"), ("**b, a**", "a, b"), ("**b**, **a**.", "a, b"),
        ("{b, a}", "a, b"), ('```json\n[\n  "b",\n  "a"\n]\n```', "a, b"), ("[2, 1]", "1, 2"),
        ("• b\n• a", "a, b"), ("b,\na", "a, b"), ("none", "[]"), ("[]", "none"), ("None.", "none"),
        ("[ ]", "None"), ("```json\n[]\n```", "none"), ("a\n\nb", "b\n\na"),
    ],
)  # fmt: skip
def test_a_list_with_the_same_items_is_right(reply, gold):
    assert grade("set", reply, gold).score == 1


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("1,400, 3,200", "1,200, 3,400"), ("1, 200", "1,200"), ("1,2; 5,5", "1,5; 2,5"),
        ("C, Go", "C++, Go"), ("salt, pepper, oil", "salt and pepper, oil"),
        ("salt and oil, pepper", "salt and pepper, oil"), ("oil; salt; pepper", "oil; salt and pepper"),
        ("oil; salt and pepper", "oil; salt; pepper"),
        ("Rome, Peru; Lima, Italy", "Lima, Peru; Rome, Italy"), ("田", "和田"), ("none", "cat"),
        ("[]", "cat"), ("cat", "none"), ("none, cat", "none"), (",", "none"), (";", "none"),
        ("and", "none"),
    ],
)  # fmt: skip
def test_a_list_with_other_items_is_wrong(reply, gold):
    assert grade("set", reply, gold).score == 0


@pytest.mark.parametrize(("reply", "gold"), [("北京。", "北京。"), ("A*", "A*"), ("Answer: **B**", "B")])
def test_a_run_that_stored_an_earlier_rule_and_earlier_labels_is_still_graded(reply, gold):
    task = task_of("macro-f1", "北京。", "A*", "B")
    rule = (Pattern(r"(?is)\A(?:.*\n)?[ *#]*(?:final answer|answer|output)\**:[*\s]*(.*)"),)
    stored = replace(
        Grading.infer(task, ScriptedEngine(), None).decoding, extraction=rule, labels=("北京。", "a", "b")
    )
    metric, decoding = Grading.restore(task, stored)
    prediction = decoding.read(Reply(reply))
    assert (decoding.labels, prediction.status) == (("a*", "b", "北京"), "ok")
    assert metric.grade([Case(Row((), (gold,)), prediction.answer)], None)[0].score == 1
