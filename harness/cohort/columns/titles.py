"""What a column's title suggests. These are guesses, for drafts and doubts.

Each pattern is searched for in the title's words, which are in lower case with one space between them.
"""

import re
import unicodedata
from typing import NamedTuple


class EndpointTitles(NamedTuple):
    """The patterns for the two columns of a survival endpoint."""

    time: str
    event: str


class PostoperativeHint(NamedTuple):
    """Why a column looks as if it were known only after surgery."""

    reason: str
    is_certain: bool
    """False where the title may also be an imaging sign or a clinical grade."""


# What a column is for.
PATIENT = (
    r"\b(patient|subject|case|study|pat|pt) ?(id|no|nr|number|code|barcode)\b|^(patient|subject|case|id|pid)$|编号"
)
_NUMBER_IN_CHINESE = r"(?<!信)号$"  # 信号 is "signal"
ANY_ID = rf"\b(id|mrn)\b|{_NUMBER_IN_CHINESE}"
PERSON = r"patient|subject|患者|病人"
"""Among several id columns, this picks the person's id, which stays the same for a second lesion or study."""
PATHOLOGY = r"^mvi$|patholog|histolog|病理"
"""Among several label columns, this picks the one that the pathologist gave."""
LESION = r"^(lesion|tumou?r|nodule) ?(id|no|nr)$|^lesion$|病灶编号"
SITE = r"^(site|hospital|cent(er|re)|institution)( (id|name|code))?$|source site|医院|中心$"
OUTCOME = r"^(label|target|outcome|class)$"
LABELS = (
    r"\bmvi\b|microvascular|微血管",
    r"^(?!.*(macro|gross|major|肉眼)).*(vascular ?invasion|脉管)",
    OUTCOME,
)
"""The patterns for the label's title, from the surest to the least sure."""
MASK = r"mask|\bseg|\broi\b|\bvoi\b|label|contour|rtstruct|outline|勾画|分割"
FOLDER = r"\b(path|folder|dir|directory|dicom|file|images?|scan)\b|路径"
"""A column of paths, whose cells need not look like files."""
_FEATURE_CLASS = r"\b(wavelet|log sigma|lbp|firstorder|glcm|glrlm|glszm|gldm|ngtdm)\b"
FEATURE = rf"\boriginal\b|{_FEATURE_CLASS}"
"""A radiomics feature, as PyRadiomics names it."""
BOOKKEEPING = r"\bdiagnostics\b|\b(fold|split|series|comments?|notes?|remarks?)\b|^(phase|echo|segment|unnamed.*)$|备注"
IDENTIFIER = (
    r"\b(id|uid|mrn|(sur|first|last)?name|initials|accession|barcode|dob|birth\w*|date|phone|address|postcode|zip)\b"
    r"|^(no|nr|number|index|row|pid|(patient|subject)id)$"
    r"|\b(record|hospital|admission|patient|case|chart|study|subject|serial|specimen|pathology) (no|nr|number)\b"
    rf"|姓名|{_NUMBER_IN_CHINESE}|日期|电话|地址|身份证"
)
SURVIVAL = (
    EndpointTitles(
        time=r"^(rfs|dfs|pfs|ttr)\b|(recurrence|relapse|disease|progression) free|(to|until) (recur|relaps)|无[瘤复]",
        event=r"recurr|relaps|progress|^(rfs|dfs|pfs)\b|复发",
    ),
    EndpointTitles(
        time=r"^os\b|^(overall )?survival|(to|until) death|follow ?up|^总?生存|随访",
        event=r"death|dead|died|vital|^os\b|survival|^status$|死亡|生存",
    ),
)
"""The two usual endpoints: recurrence, and death."""
NEVER_NEGATIVE = (
    r"^(?!.*(change|delta|diff|变化)).*(\b(ecog|ps|asa|bclc|child|rads|stage|count|number)\b|分期|数目|数量|个数)"
)
"""A grade or a count, unless it is a change of one."""
SECOND_READER = r"\b(second|2nd|[2b])\b|2$|第二"
SIZE = r"^(?!.*(vein|arter|duct|spleen|splen|node|liver|pixel|voxel)).*(diameter|\bsize\b|tumou?rsize|直径|大小)"
"""The size of the tumour, and not that of a vessel, an organ or a voxel."""

# A reader's rating.
_READER = r"\b(reader|radiologist|rater|observer|expert|resident)s?\d*\b|医[师生]|阅片者?"
_VERDICT = r"\b(mvi|score|call|verdict|confidence|likelihood|opinion)\b|predict|suspici|probab|assess|评分|判断"
_WHICH_READER = r"\b(\d+|[a-d]|senior|junior)\b"
_RATING = r"\b(rating|likert)\b"

# When a column was known.
_SURGERY = r"(op|operation|surg\w*|resection|hepatectomy|transplant\w*)"
_AFTER_SURGERY = (
    rf"\b(post|after|since|intra) ?{_SURGERY}\b|\b(post|intra|pos|po) ?op(er|$)|postop|\bpod ?\d|\bnach op"
    r"|术后|術後|术中|術中|수술 ?후|послеоп|ameliyat sonra"
)
_HISTORY = r"\b(history|hx|previous\w*|prior|past|family)\b|既往|病史|家族"
"""What happened before the present illness."""
_BEFORE_SURGERY = rf"\b(pre ?op\w*|pra ?op\w*|(pre|before) ?({_SURGERY}|treatment)|baseline|planned)\b|术前|術前"
_IMAGING = r"\b(radiolog\w*|imaging|ct|mri?|ceus|ultrasound)\b|影像"
_CLINICAL_GRADE = r"\b(child|pugh|albi|bclc|cnlc|ecog)\b"
_ESTIMATE = r"biops|predict|suspect|\b(risk|expect\w*|probab\w*)\b|\bclinic\w* ?(and )?patholog|穿刺|活检|预测|临床病理"
"""What is only estimated before surgery, perhaps from a biopsy."""
_TIME = r" ?(time|event|status|censor\w*|months?|mo|days?|years?|[mdy]\b)"
"""What follows the short name of an endpoint, as in `OS months`."""
_LATER_EVENT = (
    r"recurrence|relapse|re[cz]idiv|surviv(?!in)|overall surv|sobrevi|supervivencia|uberleben|follow ?up"
    r"|(?<!neo )\badjuvant|blood loss|hospital stay"
    r"|length of stay|(operati\w+|surgery) (time|duration)|clavien|(disease|progression) free"
    rf"|\b((os|ttr){_TIME}|(dfs|rfs|pfs|dss)({_TIME})?)\b"
    r"|\b(death|dead|died|deceased|alive|mortality|vital status|phlf|survie)\b"
    r"|^os$|\b(year|yr|\dy) os\b|复发|復發|再発|재발|生存|생존|死亡|随访|住院(时间|天数)|рецидив|выживаем"
)
# `pT` is two words; `PT`, the prothrombin time, is one. `R1` and `R2` are also readers and relaxation rates.
_PATHOLOGY_FINDING = (
    r"path?olog|\b(hi|i)stolog|edmond?son|(?<!cluster of )differentiat|differenzier|immunohisto"
    r"|\b(mvi|lvi|lvsi|pni status|vetc|mtm|ihc|r0|r[012] ?(resection|margin)|[lm]vi ?status|r status"
    r"|y?p [tn]|y?p ?tnm|p stage)\b"
    r"|\b(ki ?67|ck ?19)\b|macrotrabecular|micro ?satellite (nodul|lesion)|(resection|surgical) margin|margin status"
    r"|(micro ?(vascular|vessel|scopic \w+)|lympho ?vascular|lymphatic|neural) ?(invasion|infiltration)"
    r"|病理|分化|微血管|脉管|切缘|免疫组化|병리|гистолог"
)
_WEAK_HINTS = {
    "it may be a pathology finding": r"(vascular|capsul\w+) ?invasion|microvascular|satellite|\b(ishak|metavir)\b|卫星",
    "a stage or grade": r"\b(stage|staging|grade|grading|tnm|ajcc|uicc)\b|分期|分级",
    "it may be an event after surgery": r"\brecur|complication|transfusion|\bttr\b|^(status|event|outcomes?)$|并发症",
}
"""By reason, the titles that are used both before and after surgery."""


def words(title: str) -> str:
    """The title's words in lower case: `PatientID` and `patient_id` both become `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title))
    return " ".join(re.findall(r"[a-z0-9]+|[^\W_a-z0-9]+", spaced.casefold()))


def suggests(title: str, pattern: str) -> bool:
    """Whether the pattern is found in the title's words."""
    return bool(re.search(pattern, words(title)))


def is_rating(title: str) -> bool:
    """Whether it is a reader's verdict on the outcome, and not a sign or measurement such as `reader1_capsule`."""
    if suggests(title, _RATING):
        return True
    if not suggests(title, _READER):
        return False
    other_words = re.sub(f"{_READER}|{_WHICH_READER}", "", words(title)).strip()
    return not other_words or suggests(title, _VERDICT)


def postoperative_hint(title: str, group: str = "") -> PostoperativeHint | None:
    """Why the column looks as if it were known only after surgery, by its title or by the `group` title above it."""
    title_hint = _postoperative_hint(title)
    if title_hint and title_hint.is_certain:
        return title_hint
    group_hint = _postoperative_hint(group)
    if group_hint and not suggests(title, f"{_BEFORE_SURGERY}|{_HISTORY}"):
        return group_hint
    if suggests(group, f"{_BEFORE_SURGERY}|{_IMAGING}"):
        return None
    return title_hint


def _postoperative_hint(title: str) -> PostoperativeHint | None:
    """What one title says, by itself, about being known only after surgery."""
    without_accents = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", title))
    title_words = words(without_accents)

    def has(pattern: str) -> bool:
        return bool(re.search(pattern, title_words))

    if has(_AFTER_SURGERY):
        return PostoperativeHint("the title says so", is_certain=not has(_HISTORY))
    # A word for an earlier time removes all suspicion only at the start of a title: in "history of recurrence", but
    # not in "recurrence in past year".
    if has(f"^({_HISTORY}|{_BEFORE_SURGERY})") and not has("^baseline"):
        return None
    may_be_earlier = has(f"{_HISTORY}|{_BEFORE_SURGERY}|{_ESTIMATE}")
    if has(_LATER_EVENT):
        return PostoperativeHint("an event during or after surgery", is_certain=not may_be_earlier)
    if has(_PATHOLOGY_FINDING) and not has(f"^({_IMAGING})|{_FEATURE_CLASS}"):
        return PostoperativeHint("a pathology finding", is_certain=not (may_be_earlier or has(_IMAGING)))
    if has(f"{_HISTORY}|{_BEFORE_SURGERY}|{_IMAGING}|{_FEATURE_CLASS}|{_CLINICAL_GRADE}"):
        return None
    for reason, pattern in _WEAK_HINTS.items():
        if has(pattern):
            return PostoperativeHint(reason, is_certain=False)
    return None
