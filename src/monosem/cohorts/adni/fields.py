"""The 74 fields. No other column is read, since other diagnosis columns give the label away."""

from monosem.cohorts.study import Field

CLOCK_ITEMS = {"CIRC": "face", "SYM": "symmetry", "NUM": "numbers", "HAND": "hands", "TIME": "time"}
TRIALS = {
    "1": "first",
    "2": "second",
    "3": "third",
    "4": "fourth",
    "5": "fifth",
    "6": "sixth",
    "B": "new list",
}
FAQ_ITEMS = {
    "FAQFINAN": "paying bills",
    "FAQFORM": "paperwork",
    "FAQSHOP": "shopping",
    "FAQGAME": "hobbies",
    "FAQBEVG": "hot drinks",
    "FAQMEAL": "cooking",
    "FAQEVENT": "following news",
    "FAQTV": "following stories",
    "FAQREM": "appointments",
    "FAQTRAVL": "travel",
}
FAQ_SCORES = (0, 0, 1, 1, 2, 3)  # by item code

_WORDINGS = {
    "Demographics": {
        "PTGENDER": "sex",
        "PTDOB": "birth month",
        "PTDOBYY": "born",
        "PTHAND": "handed",
        "PTMARRY": "marital status",
        "PTEDUCAT": "education years",
        "PTNOTRT": "retired",
        "PTHOME": "home",
        "PTTLANG": "test language",
        "PTPLANG": "main language",
        "PTETHCAT": "ethnicity",
        "PTRACCAT": "race",
        "PTSOURCE": "source",
        "DXDEP": "depressed",
    },
    "Vital signs": {
        "VSWEIGHT": "weight kg",
        "VSWTUNIT": "weight unit",
        "VSBPSYS": "systolic",
        "VSBPDIA": "diastolic",
        "VSPULSE": "pulse",
        "VSRESP": "breaths",
        "VSTEMP": "temperature",
        "VSTMPSRC": "temperature site",
        "VSTMPUNT": "temperature unit",
    },
    **{
        subgroup: {
            prefix + item: f"{prefix.lower()} {word}"
            for item, word in (CLOCK_ITEMS | {"SCOR": "score"}).items()
        }
        for subgroup, prefix in (("Clock drawing", "CLOCK"), ("Clock copying", "COPY"))
    },
    "Verbal learning": {
        prefix + trial: f"{ordinal} {word}"
        for trial, ordinal in TRIALS.items()
        for prefix, word in (("AVTOT", "recall"), ("AVERR", "intrusion"))
    },
    "Animal fluency": {
        "CATANIMSC": "animals named",
        "CATANPERS": "animals repeated",
        "CATANINTR": "animal intrusion",
    },
    "Trail making": {
        f"TRA{part}{item}": f"trail {part.lower()} {word}"
        for part in "AB"
        for item, word in (("SCOR", "seconds"), ("ERRCOM", "errors"), ("ERROM", "misses"))
    },
    "Delayed verbal recall": {
        "AVDEL30MIN": "delayed recall",
        "AVDELERR1": "delayed intrusion",
        "AVDELTOT": "recognition",
        "AVDELERR2": "recognition errors",
    },
    "Adult reading test": {"ANARTERR": "reading errors"},
    "Functional activities": FAQ_ITEMS | {"FAQTOTAL": "activities score"},
}
_YES_NO = "0=no; 1=yes"
# In DATADIC's notation. A download's own DATADIC overrides these.
CODES = {
    "PTGENDER": "1=male; 2=female",
    "PTHAND": "1=right; 2=left",
    "PTMARRY": "1=married; 2=widowed; 3=divorced; 4=never married; 5=unknown; 6=partnered",
    "PTNOTRT": _YES_NO + "; 2=not applicable",
    "PTHOME": "1=house; 2=condominium; 3=apartment; 4=mobile home; 5=retirement community; "
    "6=assisted living; 7=nursing home; 8=other; 9=own house; 10=rented house",
    "PTTLANG": "1=english; 2=spanish",
    "PTPLANG": "1=english; 2=spanish; 3=other",
    "PTETHCAT": "1=hispanic; 2=not hispanic; 3=unknown",
    "PTRACCAT": "1=native american; 2=asian; 3=hawaiian or pacific islander; 4=black; 5=white; "
    "6=several; 7=unknown; 8=hawaiian; 9=pacific islander",
    "PTSOURCE": "1=visit; 2=telephone",
    "DXDEP": _YES_NO,
    "VSWTUNIT": "1=pounds; 2=kilograms",
    "VSTMPSRC": "1=mouth; 2=ear; 3=other",
    "VSTMPUNT": "1=fahrenheit; 2=celsius",
    **{test + item: "0=wrong; 1=correct" for test in ("CLOCK", "COPY") for item in CLOCK_ITEMS},
    **dict.fromkeys(
        FAQ_ITEMS, "0=normal; 1=could do; 2=would struggle; 3=difficult; 4=assisted; 5=dependent"
    ),
}
FIELDS = tuple(
    Field(
        name,
        wording,
        subgroup,
        "category" if name in CODES else "text" if name == "PTDOB" else "number",
    )
    for subgroup, wordings in _WORDINGS.items()
    for name, wording in wordings.items()
)
SHORT = frozenset(
    {"PTGENDER", "PTDOBYY", "PTHAND", "PTEDUCAT", "DXDEP"}
    | {"VSWEIGHT", "VSBPSYS", "VSPULSE", "VSRESP", "CLOCKSCOR", "COPYSCOR"}
    | {"AVTOT1", "AVTOT3", "AVTOT5", "AVTOT6", "CATANIMSC", "TRAASCOR", "TRABSCOR"}
    | {"AVDEL30MIN", "AVDELTOT", "ANARTERR", "FAQFINAN", "FAQREM", "FAQTOTAL"}
)


def table_of(name: str) -> str:
    """The table that holds a column."""
    homes = {"PT": "PTDEMOG", "VS": "VITALS", "DX": "DXSUM", "DI": "DXSUM", "FA": "FAQ"}
    return homes.get(name[:2], "NEUROBAT")
