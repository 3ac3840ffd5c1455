# The files that 'ebbtide demo --scenario professional' creates, in the format of desktop.yaml.
sources:
  notes: Notes
  mail: Mail
  calendar: calendar.ics
  contacts: contacts.vcf
  context: context.yaml
  recent: .recently-used.xbel

files:
  Projects/Atlas/Contract.pdf: [840, 1800]
  Projects/Atlas/Kick-off minutes.odt: [60, 1760]
  Projects/Atlas/Design draft 1.odt: [310, 1700]
  Projects/Atlas/Design draft 2.odt: [420, 1660]
  Projects/Atlas/Design final.odt: [510, 1620]
  Projects/Atlas/Measurements.zip: [2400000, 1360]
  Projects/Atlas/Change request.pdf: [24, 1440]
  Projects/Atlas/Pictures/IMG_0101.jpg: [3100, 1762]
  Projects/Atlas/Pictures/IMG_0102.jpg: [3300, 1761]
  Projects/Beacon/Proposal.odt: [150, 15]
  Projects/Beacon/Review slides.odp: [8200, 19]
  Projects/Beacon/Background paper.pdf: [4500, 2640]
  Library/Sensor handbook.pdf: [5200, 2900]
  Library/Cable catalogue.pdf: [9100, 2950]
  Reports/Sales report 1.pdf: [700, 455]
  Reports/Sales report 2.pdf: [720, 357]
  Reports/Sales report 3.pdf: [690, 272]
  Reports/Sales report 4.pdf: [705, 182]
  Reports/Sales report 5.pdf: [740, 91]
  Accounts/Invoice 031.pdf: [80, 4600]
  Accounts/Invoice 207.pdf: [85, 1890]
  Accounts/Invoice 118.pdf: [82, 1650]
  Hiring/Application 17.pdf: [1200, 500]
  Downloads/budget-tool-setup.exe: [48, 1400]
  Downloads/viewer-setup.exe: [120000, 1390]

mail:
  Mail/Inbox:
    - {days: 1440, from: The client <client@example.com>, subject: Change of scope, attach: Projects/Atlas/Change request.pdf}
    - {days: 1400, from: Head office <office@example.org>, subject: Budget for next year, attach: Downloads/budget-tool-setup.exe}
    - {days: 1300, from: The engineer <engineer@example.org>, subject: Lunch on Friday}

texts:
  Notes/Sensors.md: |
    ---
    project: "[[Beacon]]"
    ---
    The calibration follows chapter 4 of the [handbook](../Library/Sensor%20handbook.pdf).
  context.yaml: |
    projects:
      Atlas: {folders: [Projects/Atlas], closed: <-915d %F>}
      Beacon: {folders: [Projects/Beacon], status: active}
    roles:
      boss: director@example.org
  contacts.vcf: |
    BEGIN:VCARD
    VERSION:4.0
    FN:The director
    EMAIL:director@example.org
    EMAIL:office@example.org
    END:VCARD
    BEGIN:VCARD
    VERSION:4.0
    FN:The client
    EMAIL:client@example.com
    CATEGORIES:Clients
    END:VCARD
    BEGIN:VCARD
    VERSION:4.0
    FN:The engineer
    EMAIL:engineer@example.org
    CATEGORIES:Colleagues
    END:VCARD
  calendar.ics: |
    BEGIN:VCALENDAR
    VERSION:2.0
    PRODID:-//Ebbtide//Sample//EN
    BEGIN:VEVENT
    UID:atlas-kick-off
    SUMMARY:Atlas kick-off
    DTSTART:<-1761d %Y%m%dT090000Z>
    LOCATION:Lisbon
    CATEGORIES:Atlas
    ATTENDEE:mailto:client@example.com
    ATTACH:<root>/Projects/Atlas/Kick-off%20minutes.odt
    END:VEVENT
    BEGIN:VEVENT
    UID:beacon-review
    SUMMARY:Beacon review
    DTSTART:<5d %Y%m%dT130000Z>
    CATEGORIES:Beacon
    ATTENDEE:mailto:engineer@example.org
    ATTACH:<root>/Projects/Beacon/Review%20slides.odp
    END:VEVENT
    BEGIN:VTODO
    UID:audit
    SUMMARY:Prepare the audit
    ATTACH:<root>/Accounts/Invoice%20207.pdf
    END:VTODO
    BEGIN:VTODO
    UID:vacancy
    SUMMARY:Hire an engineer
    COMPLETED:<-455d %Y%m%dT120000Z>
    ATTACH:<root>/Hiring/Application%2017.pdf
    END:VTODO
    END:VCALENDAR
  .recently-used.xbel: |
    <?xml version="1.0" encoding="UTF-8"?>
    <xbel version="1.0">
      <bookmark href="<root>/Projects/Beacon/Review%20slides.odp" added="<-54d %FT%TZ>" modified="<-18d %FT%TZ>"/>
      <bookmark href="<root>/Accounts/Invoice%20207.pdf" added="<-12d %FT%TZ>" modified="<-12d %FT%TZ>"/>
    </xbel>
