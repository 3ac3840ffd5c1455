"""Model-written texts of records and other documents."""


def write_invoice(number=1042):
    return f"""Northfield Plumbing Ltd, 12 Mill Lane, Leeds
INVOICE
Invoice number: {number}
Invoice date: 14 March 2019
Bill to: Ann Example, 3 Orchard Road, Leeds
Description  Quantity  Unit price  Amount
Replace boiler valve  1  £120.00  £120.00
Labour  2  £45.00  £90.00
Subtotal £210.00
VAT 20% £42.00
Total due £252.00
Payment terms: due within 30 days"""


CONTRACT = """INDEPENDENT CONTRACTOR AGREEMENT
This Agreement is made and entered into as of 2 May 2021, by and between
Harbour Design Ltd (the "Company") and Bo Sample (the "Contractor").
WHEREAS the Company wishes to engage the Contractor, the parties agree as follows:
1. Term. This Agreement shall commence on the effective date.
2. Termination. Either party may terminate this Agreement upon written
notice of thirty days.
3. Governing law. This Agreement shall be governed by the laws of England.
4. Entire agreement. This Agreement constitutes the entire agreement of the parties.
IN WITNESS WHEREOF, the parties have executed this Agreement."""

STATEMENT = """Sparkasse Musterstadt
Kontoauszug Nr. 4/2020
IBAN DE89 3704 0044 0532 0130 00
Alter Kontostand am 01.04.2020 1.250,00 EUR
Buchungstag Wertstellung Verwendungszweck Betrag
03.04.2020 03.04.2020 Lastschrift Stadtwerke -84,00
15.04.2020 15.04.2020 Gutschrift Gehalt 2.100,00
20.04.2020 20.04.2020 Dauerauftrag Miete -750,00
Neuer Kontostand am 30.04.2020 2.516,00 EUR"""

MANUAL = """My Passport Portable Drive
User Manual
Table of Contents
Chapter 1 Getting started
Chapter 2 Safety instructions
Chapter 3 Troubleshooting
Read this manual before using the drive. This guide describes how to back up
your invoices, contracts and tax returns. To install the software, double-click
the icon, then click Next. Press the button to turn off the device.
For more information, see Chapter 3. Note: if the problem persists, contact
technical support."""


def write_allotment_letter(plot_number):
    """Return a text that shows no type, but has a distinctive wording."""
    return f"""Riverside Allotment Society, care of the old pump house by the weir
Plot {plot_number} on the eastern terrace, beside the hazel hedge
Members keep their paths mown, their compost covered and their sheds painted green.
Water from the shared trough is carried by can, never by hose, before dusk.
Bonfires are lit only on the first Sunday after the clocks change.
The gate key hangs behind the notice board and goes back there afterwards."""
