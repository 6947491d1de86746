"""What a column's title suggests. These are guesses, for drafts and warnings; they never decide a result."""

import re
import unicodedata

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
    r"^(?!.*(macro|gross|major|肉眼)).*(vascular invasion|脉管)",
    OUTCOME,
)
MASK = r"mask|\bseg|\broi\b|\bvoi\b|label|contour|rtstruct|outline|勾画|分割"
FOLDER = r"\b(path|folder|dir|directory|dicom|file|images?|scan)\b|路径"
FEATURE = r"\b(original|wavelet|log sigma|lbp|firstorder|glcm|glrlm|glszm|gldm|ngtdm)\b"
BOOKKEEPING = r"\bdiagnostics\b|\b(fold|split|series|comments?|notes?|remarks?)\b|^(phase|echo|segment|unnamed.*)$|备注"
IDENTIFIER = (
    r"\b(id|uid|mrn|(sur|first|last)?name|initials|accession|barcode|dob|birth\w*|date|phone|address|postcode|zip)\b"
    r"|^(no|nr|number|index|row|pid|(patient|subject)id)$"
    r"|\b(record|hospital|admission|patient|case|chart|study|subject|serial|specimen|pathology) (no|nr|number)\b"
    rf"|姓名|{_NUMBER_IN_CHINESE}|日期|电话|地址|身份证"
)
_PREOPERATIVE = r"\b(pre ?op\w*|preresection|child|pugh|albi|bclc|cnlc|ecog|radiolog\w*|imaging)\b|术前"
_POSTOPERATIVE = {
    # `pT` is two words; `PT`, the prothrombin time, is one.
    "a pathology finding": (
        r"patholog|histolog|edmondson|differentiat|\b(mvi|microvascular|p [tnm]|p ?tnm|ki ?67|ck ?19|ishak|metavir)\b"
        r"|(vascular|capsul\w+|neural) invasion|(resection|surgical) margin|satellite|卫星|病理|分化|微血管|脉管|切缘"
    ),
    "a stage or grade": r"\b(stage|staging|grade|grading|tnm|ajcc|uicc)\b|分期|分级",
    "an event after surgery": (
        r"recurr|relapse|surviv|follow ?up|post ?op|\badjuvant|blood loss|hospital stay|length of stay"
        r"|\b((os|dfs|rfs|pfs) ?(time|event|status)?|ttr|death|dead|died|alive|vital status)\b"
        r"|^(status|event)$|复发|生存|死亡|随访|术后"
    ),
}


def words(title: str) -> str:
    """`PatientID` and `patient_id` both become `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", title))
    return " ".join(re.findall(r"[a-z0-9]+|[^\W_a-z0-9]+", spaced.casefold()))


def suggests(title: str, pattern: str) -> bool:
    return bool(re.search(pattern, words(title)))


def postoperative(title: str) -> str | None:
    """Why the column looks as if it were known only after surgery."""
    if suggests(title, _PREOPERATIVE):
        return None
    return next((why for why, pattern in _POSTOPERATIVE.items() if suggests(title, pattern)), None)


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
