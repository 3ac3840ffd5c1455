# Recognises a file's type from its name. The first type that matches is assigned.
# A name matches a line under `match` if it matches every part of that line:
#   extensions  any of these
#   words       any of these as a whole word, whatever its case or accents; `*` lets it begin or end a longer word
#   unless      none of these words
#   names       any of these globs
# `value` is the type's evidence for preservation value: above 0.5 raises it, and below 0.5 lowers it.
type:
  partial-download:
    value: 0.05
    match:
      - extensions: [part, partial, crdownload, opdownload, filepart, "!ut", "!qb"]
      - extensions: [download]
        unless: [js, css]  # a browser gives these names to the scripts of a saved page
  # A directory scan gives these three to regenerable directories.
  dependencies: {value: 0.05, match: []}
  build-output: {value: 0.05, match: []}
  cache: {value: 0.05, match: []}
  installer:
    value: 0.1
    match:
      - extensions: [msi, msix, msu, appx, deb, rpm, apk, flatpakref]
      - extensions: [exe, dmg, pkg, run]
        words: ["*setup*", "*install*", "update*", "*treiber", "driver*", pilote]
      - extensions: [exe, dmg, pkg]
        names: ["*[0-9].[0-9]*", "*x64*", "*x86*", "*win32*", "*win64*", "*amd64*", "*arm64*", "*universal*", "*macos*"]
        unless: &personal ["backup*", "*sicherung", sauvegarde, private, privat, prive, personal, secret, encrypted, vault,
                           "archiv*", documents, dokumente, photos, fotos, scans, data, daten, family, tax, taxes, "steuer*",
                           impots, "contra*", "*vertrag*", laptop]
      - extensions: [dmg, pkg]
        words: [app, firefox, "*chrome", thunderbird, zoom, slack, skype, teams, discord, signal, spotify, vlc, docker, dropbox,
                libreoffice, openoffice, gimp, xcode, "acro*", java, jdk, virtualbox, teamviewer, steam]
        unless: *personal
      - extensions: [iso]
        words: ["*buntu", debian, fedora, "*linux*", manjaro, opensuse, centos, raspios, win, windows, netinst, "install*"]
        unless: *personal
  code:
    match:
      - extensions: [py, pyi, js, mjs, ts, tsx, jsx, java, kt, c, h, cc, cpp, hpp, cs, go, rs, rb, php, pl, pm, swift, sh, bat,
                     el, lua, r, sql, css, scss, sol, toml, cmake, class, jar, o, a, so, dll, dylib, pyc]
  music:
    match:
      - extensions: [mp3, flac, ogg, opus, m4a, m4b, wav, aac, wma, aiff, mid]
  book:
    match:
      - extensions: [epub, mobi, azw3, djvu, cbz]
  video:
    value: 0.6
    match:
      - extensions: [mp4, m4v, mov, avi, mkv, webm, wmv, mpg, mpeg, mts, m2ts, 3gp, vob, dv]
  secret:
    value: 0.9
    match:
      - extensions: [kdbx, kdb, p12, pfx, ppk, wallet]
      - words: [passwords, passworter, passwoerter, "zugangsdaten"]
      - names: [wallet.dat, id_rsa, id_ed25519]
      - words: [codes, key, phrase]
        names: ["*recovery*", "*backup?codes*"]
  disk-image:  # precedes the records, since "Win10 Tax.vdi" is none
    match:
      - extensions: [iso, img, dmg, vdi, vmdk, qcow, qcow2, vhd, vhdx, avhdx, ova, ovf, vbox, vbox-prev, vmx, vmxf, vmsd, vmsn,
                     vmss, vmem, vswp, vmcx, vmrs, vmgs, nvram]
  template:
    match:
      - extensions: [dot, dotx, ott, xltx, potx]
      - words: [template, templates, "*vorlage", "*vorlagen", modele]
  tax:
    value: 0.9
    match:
      - words: [tax, taxes, "taxreturn*", irs, hmrc, steuer, steuern, "*steuererkl*", "*steuerbesch*", "einkommen*steuer*",
                "lohnsteuer*", "umsatzsteuer*", "grundsteuer*", "steuerunterlagen", finanzamt, elster, impot, impots,
                imposition, "fiscal*", taxe]
      - extensions: [pdf]
        names: ["w2[!0-9a-z]*", "*w-2[!0-9]*", "1040[!0-9]*", "20[0-9][0-9]?1040[!0-9]*", "est[ _-]20*", "est20*",
                "*form?1040*", "*form?1099*", "p60[!0-9]*", "*declaration*revenus*"]
  contract:
    value: 0.9
    match:
      - words: [contract, contracts, agreement, agreements, lease, tenancy, mortgage, nda, "*vertrag*", "*vereinbarung*",
                contrat, contrats, bail, avenant]
  legal:
    value: 0.9
    match:
      - words: [testament, deed, deeds, "notar*", notaire, attorney, divorce, "*vollmacht", "*verfugung", "*verfuegung",
                "grundbuch*", "fahrzeugbrief", "scheidung*", "*urteil", "*kundigung", "*kuendigung", procuration, jugement]
      - words: [acte, grise]
        names: ["*acte?de?*", "*carte?grise*"]
      - words: [will]
        names: ["will.*", "*last?will*", "my?will*"]
  certificate:
    value: 0.88
    match:
      - words: [certificate, certificates, diploma, "*zeugnis*", "*urkunde*", "*bescheinigung*", zertifikat, diplom,
                certificat, diplome, attestation, naissance]
  identity:
    value: 0.88
    match:
      - words: [passport, passports, reisepass, "*ausweis", fuhrerschein, fuehrerschein, passeport, identite]
      - words: [licence, license]
        names: ["*driv*"]
  insurance:
    value: 0.82
    match:
      - words: [insurance, pension, "*versicherung*", "rentenbesch*", "renteninfo*", assurance, assurances, mutuelle, retraite]
  medical:
    value: 0.82
    match:
      - words: [medical, "vaccin*", prescription, "*befund", "*befunde", arztbrief, "impfpass", ordonnance]
  thesis:
    value: 0.85
    match:
      - words: [thesis, dissertation, "*masterarbeit", bachelorarbeit, diplomarbeit, doktorarbeit, diary, tagebuch, memoirs]
  statement:
    value: 0.72
    match:
      - words: [statement, statements, payslip, payslips, paystub, "kontoausz*", "gehalts*", "lohnabrechnung*", releve, releves, paie]
  invoice:
    value: 0.68
    match:
      - words: [invoice, invoices, receipt, receipts, warranty, "*rechnung", "*rechnungen", "quittung*",
                "garantie*", facture, factures, quittance, recu]
  cv:
    value: 0.7
    match:
      - words: [cv, resume, curriculum, lebenslauf]
  minutes:
    value: 0.62
    match:
      - words: [minutes, "*protokoll", protokolle]
      - words: [rendu, verbal]
        names: ["*compte*rendu*", "*proc*verbal*"]
  temporary:
    value: 0.08
    match:
      - extensions: [tmp, temp]
      - extensions: [doc, docx, xls, xlsx, ppt, pptx]
        names: ["~$*"]
      - extensions: [db]
        names: [thumbs.db, ehthumbs.db]
  screenshot:
    value: 0.38
    match:
      - extensions: [png, jpg, jpeg]
        words: ["screenshot*", bildschirmfoto, ecran]
      - extensions: [png]
        words: [shot]
        names: ["screen shot*"]
  photo:
    value: 0.62
    match:
      - extensions: [jpg, jpeg, heic, heif, hif, dng, cr2, cr3, nef, arw, raf, orf, rw2, nrw, pef, srw]
  log:
    value: 0.3
    match:
      - extensions: [log, dmp, torrent]
  backup:
    match:
      - extensions: [bak, old, orig]
  archive:
    match:
      - extensions: [zip, 7z, rar, tar, gz, tgz, bz2, xz, zst]
  report:
    match:
      - extensions: [pdf, doc, docx, odt, xls, xlsx, ods, ppt, pptx, odp]
        words: [report, "*bericht", rapport]
  presentation:
    match:
      - extensions: [ppt, pptx, odp, key]
  spreadsheet:
    match:
      - extensions: [xls, xlsx, ods, numbers, csv]
  document:
    match:
      - extensions: [pdf, doc, docx, odt, rtf, pages, txt, md, tex]

name_says:
  copy:
    match:
      - words: [copy, kopie, copie]
        names: ["copy of *", "kopie von *", "copie de *", "*[ (_-]copy[.)]*", "* copy [0-9]*", "* - copy (*", "* - kopie*", "*(kopie)*",
                "* kopie.*", "* - copie*", "*(copie)*", "* copie.*"]
      - names: ["*([0-9]).*", "*([0-9][0-9]).*"]
  final:
    value: 0.68
    match:
      - words: [final, finale, signed, approved, unterschrieben, unterzeichnet, endfassung, endgultig, signe, definitif, definitive]
  draft:
    value: 0.42
    match:
      - words: [draft, wip, untitled, "*entwurf", unbenannt, brouillon]
