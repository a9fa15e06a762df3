"""Charts, shared by the HTML report and the notebook.

`specs` defines five Altair charts without data. The other modules convert a report to `Figure`s,
each of which names one of the five and contains its data.
"""
