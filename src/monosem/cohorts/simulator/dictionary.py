"""The simulated DATADIC. Like the real one, it gives several columns the same text."""

import pandas as pd

from monosem.cohorts.adni.dictionary import PHASES
from monosem.cohorts.adni.fields import CLOCK_ITEMS, CODES, FIELDS, TRIALS, table_of

_CLOCK = (
    "The outline is close to a circle",
    "The numerals are evenly spread",
    "The numerals are the right ones",
    "Both hands are drawn",
    "The hands show the time asked for",
)
_TEXTS = {
    "PTGENDER": "Sex of the participant",
    "PTDOB": "Month and year of birth",
    "PTDOBYY": "Year of birth",
    "PTHAND": "Preferred hand",
    "PTMARRY": "Marital status on entering the study",
    "PTEDUCAT": "Years spent in education",
    "PTNOTRT": "Has the participant retired?",
    "PTHOME": "Kind of home",
    "PTTLANG": "Language of the tests",
    "PTPLANG": "Language spoken most",
    "PTETHCAT": "Ethnic group",
    "PTRACCAT": "Racial group",
    "PTSOURCE": "How these details were gathered",
    "DXDEP": "Are there signs of depression?",
    "VSWEIGHT": "1a. Body weight",
    "VSWTUNIT": "1b. Unit of weight",
    "VSBPSYS": "Systolic pressure in mmHg",
    "VSBPDIA": "Diastolic pressure in mmHg",
    "VSPULSE": "Heartbeats a minute while seated",
    "VSRESP": "Breaths a minute",
    "VSTEMP": "Body temperature",
    "VSTMPSRC": "Where the temperature was taken",
    "VSTMPUNT": "Unit of temperature",
    **{
        test + item: text
        for test in ("CLOCK", "COPY")
        for item, text in zip([*CLOCK_ITEMS, "SCOR"], [*_CLOCK, "Sum of points"], strict=True)
    },
    **{f"AVTOT{trial}": f"Words recalled in the {word} trial" for trial, word in TRIALS.items()},
    **{f"AVERR{trial}": "Intruding words" for trial in TRIALS},
    "CATANIMSC": "Different animals named in a minute",
    "CATANPERS": "Animals named twice",
    "CATANINTR": "Words that are not animals",
    **{f"TRA{part}SCOR": f"Seconds taken for part {part}" for part in "AB"},
    **{f"TRA{part}ERRCOM": "Wrong connections" for part in "AB"},
    **{f"TRA{part}ERROM": "Missed connections" for part in "AB"},
    "AVDEL30MIN": "Words recalled after half an hour",
    "AVDELERR1": "Intruding words",
    "AVDELTOT": "Words recognised in a list",
    "AVDELERR2": "Intruding words",
    "ANARTERR": "Words pronounced wrongly",
    "FAQFINAN": "Handling bills and a bank account",
    "FAQFORM": "Dealing with taxes and official forms",
    "FAQSHOP": "Buying food and clothes without company",
    "FAQGAME": "Keeping up a pastime or a demanding game",
    "FAQBEVG": "Making a hot drink safely",
    "FAQMEAL": "Cooking a full meal",
    "FAQEVENT": "Staying informed about the news",
    "FAQTV": "Following the thread of a programme or a book",
    "FAQREM": "Keeping appointments and medicines in mind",
    "FAQTRAVL": "Getting to distant places by car or by bus",
    "FAQTOTAL": "Sum of the points for all activities",
}


def dictionary_rows() -> pd.DataFrame:
    """A row for each field in each phase."""
    return pd.DataFrame(
        {
            "PHASE": phase.upper(),
            "TBLNAME": table_of(field.name),
            "FLDNAME": field.name,
            "TEXT": _TEXTS[field.name],
            "CODE": CODES.get(field.name, "0..15" if "AVTOT" in field.name else "-4").title(),
            "UNITS": "-4",
        }
        for phase in PHASES
        for field in FIELDS
        if (phase, field.name) != ("adni1", "DXDEP")
    )
