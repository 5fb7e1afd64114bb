"""What is true of the simulated people by construction, for checking explanations against."""

ADNI_SIZES = (1143, 1207, 441)  # CN, MCI, dementia
BRAINLAT_SIZES = {"CN": 101, "FTD": 109, "AD": 118}

# Drawn without regard to the class or to anything that depends on it.
UNRELATED = (
    *("PTHAND", "PTMARRY", "PTHOME", "PTTLANG", "PTPLANG", "PTETHCAT", "PTRACCAT", "PTSOURCE"),
    *("VSWEIGHT", "VSWTUNIT", "VSBPSYS", "VSBPDIA", "VSPULSE", "VSRESP"),
    *("VSTEMP", "VSTMPSRC", "VSTMPUNT"),
    "laterality",
)
# Delayed recall follows severity more closely the longer a person was educated.
INTERACTING = ("AVDEL30MIN", "PTEDUCAT")
