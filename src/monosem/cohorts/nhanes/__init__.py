"""The US National Health and Nutrition Examination Survey, 2011 to 2014."""
