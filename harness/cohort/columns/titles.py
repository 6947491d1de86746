"""What a column's title suggests. These are guesses, for drafts and doubts."""

import re
import unicodedata
from functools import partial
from typing import NamedTuple

PATIENT = (
    r"\b(patient|subject|case|study|pat|pt) ?(id|no|nr|number|code|barcode)\b|^(patient|subject|case|id|pid)$|编号"
)
_NUMBER_IN_CHINESE = r"(?<!信)号$"  # 信号 is "signal"
ANY_ID = rf"\b(id|mrn)\b|{_NUMBER_IN_CHINESE}"
PERSON = r"patient|subject|患者|病人"
"""Among several ids, the one that a second lesion or study shares."""
PATHOLOGY = r"^mvi$|patholog|histolog|病理"
LESION = r"^(lesion|tumou?r|nodule) ?(id|no|nr)$|^lesion$|病灶编号"
SITE = r"^(site|hospital|cent(er|re)|institution)( (id|name|code))?$|source site|医院|中心$"
OUTCOME = r"^(label|target|outcome|class)$"
LABELS = (
    r"\bmvi\b|microvascular|微血管",
    r"^(?!.*(macro|gross|major|肉眼)).*(vascular ?invasion|脉管)",
    OUTCOME,
)
MASK = r"mask|\bseg|\broi\b|\bvoi\b|label|contour|rtstruct|outline|勾画|分割"
FOLDER = r"\b(path|folder|dir|directory|dicom|file|images?|scan)\b|路径"
_FEATURE_CLASS = r"\b(wavelet|log sigma|lbp|firstorder|glcm|glrlm|glszm|gldm|ngtdm)\b"
FEATURE = rf"\boriginal\b|{_FEATURE_CLASS}"
BOOKKEEPING = r"\bdiagnostics\b|\b(fold|split|series|comments?|notes?|remarks?)\b|^(phase|echo|segment|unnamed.*)$|备注"
IDENTIFIER = (
    r"\b(id|uid|mrn|(sur|first|last)?name|initials|accession|barcode|dob|birth\w*|date|phone|address|postcode|zip)\b"
    r"|^(no|nr|number|index|row|pid|(patient|subject)id)$"
    r"|\b(record|hospital|admission|patient|case|chart|study|subject|serial|specimen|pathology) (no|nr|number)\b"
    rf"|姓名|{_NUMBER_IN_CHINESE}|日期|电话|地址|身份证"
)
SURVIVAL = (
    (
        r"^(rfs|dfs|pfs|ttr)\b|(recurrence|relapse|disease|progression) free|(to|until) (recur|relaps)|无[瘤复]",
        r"recurr|relaps|progress|^(rfs|dfs|pfs)\b|复发",
    ),
    (
        r"^os\b|^(overall )?survival|(to|until) death|follow ?up|^总?生存|随访",
        r"death|dead|died|vital|^os\b|survival|^status$|死亡|生存",
    ),
)
"""For each usual endpoint, the titles of its time and of its event."""
NEVER_NEGATIVE = (
    r"^(?!.*(change|delta|diff|变化)).*(\b(ecog|ps|asa|bclc|child|rads|stage|count|number)\b|分期|数目|数量|个数)"
)
SECOND_READER = r"\b(second|2nd|[2b])\b|2$|第二"
SIZE = r"^(?!.*(vein|arter|duct|spleen|splen|node|liver|pixel|voxel)).*(diameter|\bsize\b|tumou?rsize|直径|大小)"
_READER = r"\b(reader|radiologist|rater|observer|expert|resident)s?\d*\b|医[师生]|阅片者?"
_VERDICT = r"\b(mvi|score|call|verdict|confidence|likelihood|opinion)\b|predict|suspici|probab|assess|评分|判断"
_SURGERY = r"(op|operation|surg\w*|resection|hepatectomy|transplant\w*)"
_AFTER_SURGERY = (
    rf"\b(post|after|since|intra) ?{_SURGERY}\b|\b(post|intra|pos|po) ?op(er|$)|postop|\bpod ?\d|\bnach op"
    r"|术后|術後|术中|術中|수술 ?후|послеоп|ameliyat sonra"
)
_HISTORY = r"\b(history|hx|previous\w*|prior|past|family)\b|既往|病史|家族"
_BEFORE_SURGERY = rf"\b(pre ?op\w*|pra ?op\w*|(pre|before) ?({_SURGERY}|treatment)|baseline|planned)\b|术前|術前"
_IMAGING = r"\b(radiolog\w*|imaging|ct|mri?|ceus|ultrasound)\b|影像"
_CLINICAL_GRADE = r"\b(child|pugh|albi|bclc|cnlc|ecog)\b"
_ESTIMATE = r"biops|predict|suspect|\b(risk|expect\w*|probab\w*)\b|\bclinic\w* ?(and )?patholog|穿刺|活检|预测|临床病理"
_TIME = r" ?(time|event|status|censor\w*|months?|mo|days?|years?|[mdy]\b)"
_EVENT = (
    r"recurrence|relapse|re[cz]idiv|surviv(?!in)|overall surv|sobrevi|supervivencia|uberleben|follow ?up"
    r"|(?<!neo )\badjuvant|blood loss|hospital stay"
    r"|length of stay|(operati\w+|surgery) (time|duration)|clavien|(disease|progression) free"
    rf"|\b((os|ttr){_TIME}|(dfs|rfs|pfs|dss)({_TIME})?)\b"
    r"|\b(death|dead|died|deceased|alive|mortality|vital status|phlf|survie)\b"
    r"|^os$|\b(year|yr|\dy) os\b|复发|復發|再発|재발|生存|생존|死亡|随访|住院(时间|天数)|рецидив|выживаем"
)
# `pT` is two words; `PT`, the prothrombin time, is one. `R1` and `R2` are also readers and relaxation rates.
_TISSUE = (
    r"path?olog|\b(hi|i)stolog|edmond?son|(?<!cluster of )differentiat|differenzier|immunohisto"
    r"|\b(mvi|lvi|lvsi|pni status|vetc|mtm|ihc|r0|r[012] ?(resection|margin)|[lm]vi ?status|r status"
    r"|y?p [tn]|y?p ?tnm|p stage)\b"
    r"|\b(ki ?67|ck ?19)\b|macrotrabecular|micro ?satellite (nodul|lesion)|(resection|surgical) margin|margin status"
    r"|(micro ?(vascular|vessel|scopic \w+)|lympho ?vascular|lymphatic|neural) ?(invasion|infiltration)"
    r"|病理|分化|微血管|脉管|切缘|免疫组化|병리|гистолог"
)
_MAYBE = {
    "it may be a pathology finding": r"(vascular|capsul\w+) ?invasion|microvascular|satellite|\b(ishak|metavir)\b|卫星",
    "a stage or grade": r"\b(stage|staging|grade|grading|tnm|ajcc|uicc)\b|分期|分级",
    "it may be an event after surgery": r"\brecur|complication|transfusion|\bttr\b|^(status|event|outcomes?)$|并发症",
}


class Timing(NamedTuple):
    why: str
    certain: bool
    """False where the title may also be an imaging sign or a clinical grade."""


def words(title: str) -> str:
    """`PatientID` and `patient_id` both become `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title))
    return " ".join(re.findall(r"[a-z0-9]+|[^\W_a-z0-9]+", spaced.casefold()))


def suggests(title: str, pattern: str) -> bool:
    return bool(re.search(pattern, words(title)))


def is_rating(title: str) -> bool:
    """A reader's verdict on the outcome, unlike a sign or a measurement by a reader, such as `reader1_capsule`."""
    rest = re.sub(rf"{_READER}|\b(\d+|[a-d]|senior|junior)\b", "", words(title)).strip()
    by_a_reader = suggests(title, _READER) and (not rest or suggests(title, _VERDICT))
    return by_a_reader or suggests(title, r"\b(rating|likert)\b")


def postoperative(title: str, group: str = "") -> Timing | None:
    """Why the column looks as if it were known only after surgery, by its title or by the `group` title above it."""
    own, above = _timing(title), _timing(group)
    if own and own.certain:
        return own
    if above and not suggests(title, f"{_BEFORE_SURGERY}|{_HISTORY}"):
        return above
    return None if suggests(group, f"{_BEFORE_SURGERY}|{_IMAGING}") else own


def _timing(title: str) -> Timing | None:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", title))
    has = partial(re.search, string=words(unaccented))
    # Such a word clears a title only where it leads: "history of recurrence", but not "recurrence in past year".
    may_be_earlier = has(f"{_HISTORY}|{_BEFORE_SURGERY}|{_ESTIMATE}")
    if has(_AFTER_SURGERY):
        return Timing("the title says so", not has(_HISTORY))
    if has(f"^({_HISTORY}|{_BEFORE_SURGERY})") and not has("^baseline"):
        return None
    if has(_EVENT):
        return Timing("an event during or after surgery", not may_be_earlier)
    if has(_TISSUE) and not has(f"^({_IMAGING})|{_FEATURE_CLASS}"):
        return Timing("a pathology finding", not (may_be_earlier or has(_IMAGING)))
    if has(f"{_HISTORY}|{_BEFORE_SURGERY}|{_IMAGING}|{_FEATURE_CLASS}|{_CLINICAL_GRADE}"):
        return None
    return next((Timing(why, False) for why in _MAYBE if has(_MAYBE[why])), None)


def image_name(title: str, path: str) -> str:
    """A name for [images]. Where the modality shows in neither title nor path, it is one that `check` refuses."""
    phases = {
        "hepatobiliary": r"hepatobiliary|\bhbp\b|肝胆",
        "arterial": r"arter|\b(art|ap)\b|动脉",
        "portal": r"portal|venous|\b(pvp?|vp)\b|门脉|静脉",
        "delayed": r"delay|equilib|\bdp\b|延迟",
        "adc": r"\badc\b",
        "dwi": r"\bdwi\b",
        "t2": r"\bt2",
        "t1": r"\bt1",
        "plain": r"plain|native|unenhanced|(non|pre) ?contrast|\bpre\b|平扫",
    }
    modalities = {"pet": r"\bpet\b", "ct": r"\b(ce)?ct\b", "mr": r"\b(mri?|t[12]\w*|adc|dwi|hbp|hepatobiliary)\b|肝胆"}
    phase = next((name for name, pattern in phases.items() if suggests(title, pattern)), None)
    found = (name for text in (title, path) for name, pattern in modalities.items() if suggests(text, pattern))
    return "_".join(filter(None, [next(found, "CT_OR_MR"), phase])).replace("mr_plain", "mr_t1")
