# A small pretrained encoder on short records, for two cores. Each part's defaults are this scale's.
{}
