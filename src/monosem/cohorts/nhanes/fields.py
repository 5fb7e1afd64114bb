"""The survey's 25 fields, worded after its codebooks."""

from monosem.cohorts.text import Field

_DIFFICULTY = {1: "easy", 2: "harder", 3: "hard", 4: "unable", 5: "never"}
_ACTIVITIES = {
    "PFQ061A": "managing money",
    "PFQ061F": "housework",
    "PFQ061G": "cooking",
    "PFQ061Q": "going out",
    "PFQ061R": "social events",
    "PFQ061S": "leisure",
}
_WORDINGS = {
    "Demographics": {
        "RIAGENDR": "sex",
        "RIDAGEYR": "age",
        "DMDEDUC2": "education",
        "RIDRETH3": "ethnicity",
        "DMDMARTL": "marital status",
    },
    "Vital signs": {
        "BMXWT": "weight kg",
        "BPXSY1": "systolic",
        "BPXDI1": "diastolic",
        "BPXPLS": "pulse",
    },
    "Mood": {"DPQ020": "depressed"},
    "Word learning": {
        "CFDCST1": "first recall",
        "CFDCST2": "second recall",
        "CFDCST3": "third recall",
        "CFDCIT1": "first intrusion",
        "CFDCIT2": "second intrusion",
        "CFDCIT3": "third intrusion",
    },
    "Delayed recall": {"CFDCSR": "delayed recall", "CFDCIR": "delayed intrusion"},
    "Animal fluency": {"CFDAST": "animals named"},
    "Daily activities": _ACTIVITIES,
}
CODES = {
    "RIAGENDR": {1: "male", 2: "female"},
    "DMDEDUC2": {1: "primary", 2: "some secondary", 3: "secondary", 4: "some college", 5: "degree"},
    "RIDRETH3": {1: "mexican", 2: "hispanic", 3: "white", 4: "black", 6: "asian", 7: "other"},
    "DMDMARTL": {
        1: "married",
        2: "widowed",
        3: "divorced",
        4: "separated",
        5: "single",
        6: "partnered",
    },
    "DPQ020": {0: "no", 1: "sometimes", 2: "often", 3: "daily"},
    **dict.fromkeys(_ACTIVITIES, _DIFFICULTY),
}
# Elsewhere these are real values: 7 is an ethnicity and a recall score, and 77 an age.
REFUSED = {
    "DMDMARTL": [77, 99],
    **{name: [7, 9] for name in ("DMDEDUC2", "DPQ020", *_ACTIVITIES)},
}
NO_READING = {"BPXDI1": [0]}
DECIMALS = {"BMXWT": 0}
FIELDS = tuple(
    Field(name, wording, subgroup, "category" if name in CODES else "number")
    for subgroup, wordings in _WORDINGS.items()
    for name, wording in wordings.items()
)
