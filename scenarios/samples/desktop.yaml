# The files that 'ebbtide demo' creates. In a text, <-3d %F> is the time three days ago in that format,
# and <root> is the URL of the demo directory.
sources: {notes: Notes, mail: Mail, context: context.yaml, recent: .recently-used.xbel}

# Kilobytes, and days since the last change. Files of one name are identical. They are sparse, unless marked `allocated`.
files:
  Documents/Home/Tenancy agreement signed.pdf: [840, 1900]
  Documents/Home/Mietvertrag Garage.pdf: [310, 2600]
  Documents/Home/Insurance policy.pdf: [450, 700]
  Documents/Home/shopping list.txt: [1, 2]
  Documents/Taxes/Tax return 2019.pdf: [1200, 2300]
  Documents/Taxes/Avis d'imposition.pdf: [280, 1500]
  Documents/Taxes/scan0042.pdf: [2100, 1510]
  Documents/Passport.jpg: [1900, 1300]
  Documents/Atlas/Proposal final.docx: [95, 1]
  Documents/Atlas/Budget.xlsx: [40, 4]
  Documents/Atlas/Background reading.pdf: [3400, 900]
  Documents/Atlas/~$oposal final.docx: [1, 75]
  Documents/Old course/Week 1 slides.pdf: [5510, 1693]
  Documents/Old course/Week 2 slides.pdf: [5820, 1686]
  Documents/Old course/Week 3 slides.pdf: [6130, 1679]
  Documents/Old course/Week 4 slides.pdf: [6440, 1672]
  Documents/Old course/Week 5 slides.pdf: [6750, 1665]
  Documents/Old course/Week 6 slides.pdf: [7060, 1658]
  Documents/Old course/Week 7 slides.pdf: [7370, 1651]
  Documents/Old course/Week 8 slides.pdf: [7680, 1644]
  Documents/Old course/Essay draft.odt: [48, 1640]
  Documents/Old course/Lecture recording.mp4: [610000, 1660]
  Downloads/ubuntu-20.04-desktop-amd64.iso: [2700000, 1800]
  Downloads/PrinterSetup.exe: [148000, 1100]
  Downloads/editor_1.85_amd64.deb: [94000, 3]
  Downloads/holiday-film.mkv.part: [730000, 400]
  Downloads/Manual.pdf: [6300, 500]
  Downloads/Manual (1).pdf: [6300, 480]
  Downloads/Invoice 2291.pdf: [120, 320]
  Downloads/survey-data.zip: [380000, 600]
  Pictures/Lisbon/IMG_2040.jpg: [3100, 1200]
  Pictures/Lisbon/IMG_2041.jpg: [3157, 1199.67]
  Pictures/Lisbon/IMG_2042.jpg: [3214, 1199.33]
  Pictures/Lisbon/IMG_2043.jpg: [3271, 1199]
  Pictures/Lisbon/IMG_2044.jpg: [3328, 1198.67]
  Pictures/Lisbon/IMG_2045.jpg: [3385, 1198.33]
  Pictures/Lisbon/IMG_2046.jpg: [3442, 1198]
  Pictures/Lisbon/IMG_2047.jpg: [3499, 1197.67]
  Pictures/Lisbon/IMG_2048.jpg: [3556, 1197.33]
  Pictures/Lisbon/IMG_2049.jpg: [3613, 1197]
  Pictures/Lisbon/IMG_2050.jpg: [3670, 1196.67]
  Pictures/Lisbon/IMG_2051.jpg: [3727, 1196.33]
  Pictures/Screenshot 14.32.07.png: [700, 950]
  Videos/Grandma's birthday.mov: [1450000, 2900]
  Code/site/package.json: [1, 400]
  Code/site/src/app.js: [14, 395]
  Code/site/node_modules/left-pad/index.js: [9000, 410, allocated]
  Old laptop backup/Harbour survey.pdf: [4100, 460]
  Old laptop backup/Weather atlas.pdf: [52000, 450]
  Old laptop backup/Crew list.odt: [30, 455]
  Documents/Papers/Weather atlas.pdf: [52000, 1350]
  Machines/Old Linux/Old Linux.vbox: [6, 2950]
  Machines/Old Linux/Old Linux.vdi: [8200000, 2951]
  Documents/Papers/Tide tables.pdf: [2300, 1400]
  Documents/Papers/Harbour survey.pdf: [4100, 1450]
  Downloads/timesheet-setup.exe: [36, 800]

mail:
  Mail/Inbox:
    - {days: 800, from: The boss <boss@example.org>, subject: Please install this, attach: Downloads/timesheet-setup.exe}
    - {days: 40, from: A shop <news@example.com>, subject: Our winter offers}

texts:
  Notes/Sailing trip.md: |
    ---
    tags: [sailing]
    ---
    We leave at high water; see the [tide tables](../Documents/Papers/Tide%20tables.pdf) and the [[Packing list]].
  Notes/Packing list.md: |
    - [ ] Oilskins
  context.yaml: |
    projects:
      Atlas: {folders: [Documents/Atlas]}
    roles:
      boss: boss@example.org
  .recently-used.xbel: |
    <?xml version="1.0" encoding="UTF-8"?>
    <xbel version="1.0">
      <bookmark href="<root>/Documents/Home/Insurance%20policy.pdf" added="<-25d %FT%TZ>" modified="<-6d %FT%TZ>"/>
      <bookmark href="<root>/Documents/Atlas/Budget.xlsx" added="<-20d %FT%TZ>" modified="<-2d %FT%TZ>"/>
    </xbel>
