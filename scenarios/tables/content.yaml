# Recognises a document's type and date from its text: the first 6,000 characters and the last 1,500.
#
# `records` lists the types that are records, and `non_records` those that are not. Each type scores points:
#   titles      4 for one that stands as a heading near the top, and less for a doubtful or later heading
#   phrases     2 each: wording that the document itself uses, and a text about such documents does not
#   key_fields  2 each: the label of a value or a column that is particular to the type
#   fields      1 each: any other label
#   terms       0.5 each: the topic. A title or a label within a sentence counts as half a term.
#   structure   0.75 for each of these features, up to 2.5
#   against     minus 1.5 for each of these features; labels without a number then count half
#   requires    the type needs one of these features, or else 7 points from its own words and nothing against it
#   requires_if_impersonal  without particulars, the type needs one of these features, and bare labels count half
# An entry counts once. Points beyond 8 from phrases or key fields, 6 from fields and 2.5 from terms count a fifth.
# `any_record` adds half its points, up to 1.5, to the best record; `any_non_record` adds up to 6 to the best non-record.
#
# A text is a record if a record type has 6 points (5 in a short text), 3 of them from its own words, and more than the
# best non-record (plus half of the second best, unless its title is clear). Those that it `resembles` are left out.
# Prose must also concern somebody, as shown by a salutation, or by a date with an address or a long number; or else
# it needs 4 points from phrases and the title, and 8 if it has no title, date or field.
#
# Particulars show that a text concerns one person or transaction. They are: its own date, a person or party, a reference
# number, a key field or a phrase of `any_record`, and an IBAN or a card number. Each lowers the points that a short text
# needs. With at most one, a title or two phrases of a non-record prevent a record, and with none, one phrase does. More
# is needed against a record's title. A phrase of a record type in `refuted_by` rules that non-record out.
#
# A text is not a record, whatever the file is called, if
# - a non-record has 6 points and leads by 3, and there is at most one particular;
# - a non-record has 6 points and the first heading, and there is no particular;
# - a non-record has a heading and a phrase, no record type has enough points, and there is no particular;
# - it is prose with 2 points of the type `book`, no particular, and no phrase of any record;
# - it has no particular (or is long and has only a date), and the words and layout of a publication lead by 3 over
#   all wording of records. Its type is `article` unless a non-record has 4 points from its own words; or
# - it is worded like a record but has placeholders.
# A type with `overrides_name: false` only prevents a record.
# In all other cases the file's name decides.
#
# Case, accents, spaces and punctuation are ignored, and "ä" also matches "ae". `(a|b)` lists alternatives, and `(a|)`
# is optional. A title, or any entry of up to ten letters, matches whole words; `*` lets it begin or end a longer word.
#
# Features:
#   amounts, dates            at least one           many amounts, many dates  at least five
#   identifiers               a long number          iban, isin                an account or a security
#   address                   a postcode and a town  dateline                  such as "Kiel, den 6. Mai 2019"
#   numbered clauses          three numbered lines   year ranges               two such as "2015 - 2019"
#   questions, citations      three or more          code list                 five lines that begin with a code
#   bullets                   six lines of a list    contents list             four lines with dots and a page number
#   many pages                30 or more             sparse pages              six or more with little text
#   prose, few sentences      many or few of `function_words` in the first 3,000 characters
#   markup                    the punctuation of source code, Markdown, HTML or TeX
#   placeholders              three such as "[Your name]", with a word of `placeholders`; six if the text has a date
#   blanks                    five or more lines to fill in, close together; no date and at most one amount
#   person                    a name after one of `honorifics`, in the first 1,500 characters
#   party                     a line that begins with such a name, or with one of `party_labels` and a name
#   reference number          such as "No. 20441"    taxpayer id               a US SSN or EIN
#   timestamp                 a date and a time      card number               such as "****4412"
#   log lines                 four lines of a log    long text                 2,500 characters or more
#   first person              many `first_person_words`
#   machine-readable zone, private key    either is enough for a record
#
# An override file has the same format. Its lists are appended to these, and it may add types. Under a type, `remove`
# lists shipped entries to ignore:
#   records:
#     invoice: {titles: [faktura], fields: [att betala, förfallodag], remove: [bill]}
#     permit: {titles: [building permit], fields: [permit (no|number), parcel], structure: [dates, address]}

records:
  tax:
    titles: [
      "(income |)tax (return|assessment|bill|notice|certificate|calculation|computation|summary|statement|transcript)",
      notice of (assessment|reassessment|coding), wage and tax statement, end of year certificate, self assessment,
      form (1040*|1098*|1099*|1095*|1065|1120*|941|w-2|w-4|w-9|16), schedule k-1, p60, p45, p11d, vat return,
      council tax, statement of remuneration paid, (mortgage|student loan) interest statement, tuition statement,
      tax year overview, "*steuerbescheid", "*steuererklärung", "*steuerbescheinigung", "*steuervoranmeldung",
      steuer-voranmeldung, vorauszahlungsbescheid, "*steuermessbescheid", grundsteuerwertbescheid,
      bescheid (für|über) (einkommensteuer|den grundsteuer*), veranlagungsverfügung, steuerrechnung, lohnausweis,
      zuwendungsbestätigung, spendenbescheinigung,
      avis (d'impôt*|d'imposition|de non-imposition|de situation déclarative|de cotisation|de taxe*),
      taxe (foncière|d'habitation), taxes foncières, déclaration (des|de) revenus, impôt sur (le revenu|les revenus),
      reçu fiscal, imprimé fiscal unique, avertissement-extrait de rôle, aanslag*, aangifte inkomstenbelasting,
      jaaropgaaf, jaaropgave, declaración de la renta, impuesto sobre la renta, modelo (100|303),
      dichiarazione dei redditi, certificazione unica, modello (730|f24), property tax*,
      tax (deduction certificate|receipt|voucher|credit certificate), payg payment summary,
      form (1042-s|5498|8879|4868|t4|t5), ssa-1099, steuer(ausweis|bestätigung), arbeitnehmerveranlagung,
      jahreslohnzettel, déclaration (de tva|d'impôt*|préremplie), décision de taxation, certificat de salaire,
      cotisation foncière, "*abgabenbescheid", hundesteuer, (kfz|kraftfahrzeug|zweitwohnung)steuer,
      bestätigung über (geld|sach)zuwendungen, reçu (au titre des|pour) dons,
      council tax bill]
    phrases: [
      omb no, being furnished to the, this is important tax information, for paperwork reduction act notice,
      paperwork reduction act notice see, under penalties of perjury, keep for your records,
      copy (b|c|2) (for|to be filed), we (have |)assessed your, your (taxable income|tax code) (is|for),
      you (have |)(paid too much|owe) tax, festgesetzt werden, der bescheid (ist|ergeht), rechtsbehelfsbelehrung,
      berechnung des zu versteuernden einkommens, besteuerungsgrundlagen, mit dem einspruch,
      nachstehende daten wurden maschinell, bescheid für 20*, an das finanzamt, somme qui vous (est|sera) remboursée,
      montant de votre impôt, vos références, irs.gov/form*, your (tax |)refund (is|of|will), hmrc owes,
      steuerbegünstigte(r|n) zwecke, vous n'avez rien à payer, steuer wird (auf|festgesetzt|wie folgt)]
    key_fields: [
      internal revenue service, hm revenue (and|) customs, canada revenue agency, australian taxation office,
      direction générale des finances publiques, centre des finances publiques, belastingdienst, agencia tributaria,
      agenzia (delle|) entrate, steueramt, steuerverwaltung]
    fields: [
      (payer's|recipient's|borrower's|lender's|filer's|student's) (tin|name|federal), employer identification number,
      (your|employee's|spouse's) social security number, (federal|state|local) income tax, tax withheld, filing status,
      married filing (jointly|separately), head of household, adjusted gross income, taxable (income|interest|amount),
      standard deduction, wages (salaries |)tips, (social security|medicare) wages, total tax, amount you owe, tax year,
      calendar year, (ordinary|qualified) dividends, nonemployee compensation, dependents, foreign (country|province),
      presidential election campaign, corrected (if checked), unique taxpayer reference, utr,
      tax (reference|file number), personal allowance, income tax (due|charged), assessed value, parcel (no|number|id),
      net income, taxpayer, steuernummer, idnr, identifikationsnummer, finanzamt, finanzkasse,
      zu versteuerndes einkommen, einkommensteuer, (gesamtbetrag|summe) der einkünfte, einkünfte aus, werbungskosten,
      sonderausgaben, bruttoarbeitslohn, veranlagung*, einbehaltene (lohnsteuer|kirchensteuer), solidaritätszuschlag,
      hebesatz, messbetrag, verbleibende steuer, steuerbares einkommen, höhe der kapitalerträge, anlage (kap|n),
      numéro fiscal, revenu (fiscal de référence|imposable|brut global|net imposable), nombre de parts,
      référence de l'avis, numéro (fip|de rôle), date de mise en recouvrement, déclarant (1|2), impôt net,
      taux (moyen|marginal) d'imposition, base d'imposition, situation (du foyer|de famille),
      traitements (et|) salaires, verzamelinkomen, belastbaar inkomen, aanslagnummer,
      base (imponible general|liquidable), cuota (íntegra|líquida), reddito (complessivo|imponibile),
      imposta (lorda|netta), tax (period|rate area|payable), total (income|payments), notice (date|number),
      employer (paye reference|id), state (wages|tax), ein number, tin, ssn, federal identification, steuer-id*,
      besteuerungszeitraum, zeile, année d'imposition, department of the treasury, grundsteuer, kassenzeichen]
    terms: [
      irs, hmrc, refund, deduction*, withholding, exemption*, elster, estg, abgabenordnung, kirchensteuer,
      vorauszahlung*, impots.gouv, contribuable, prélèvement à la source, abattement, irpf, irpef]
    structure: [amounts, many amounts, identifiers, address, party]
    against: [markup, contents list]
    requires_if_impersonal: [dates, amounts, identifiers, prose]

  contract:
    titles: [
      agreement, contract, lease, addendum, amendment, memorandum of understanding, letter of (intent|engagement),
      offer (letter|of employment), statement of work, promissory note, (terms|conditions|particulars) of employment,
      bill of sale, "*vertrag", "*vertrages", "*vereinbarung", nachtrag, vertragsbestätigung, vertragszusammenfassung,
      contrat, bail, avenant, convention, compromis de vente, promesse (de vente|d'embauche), accord de confidentialité,
      protocole d'accord, offre de prêt, conditions particulières, "*overeenkomst", contrato, contratto,
      scrittura privata, tenancy, licen(c|s)e to occupy, engagement letter, nda, bürgschaft*, acte de cautionnement,
      reconnaissance de dette, mandat de (vente|gestion), lettre d'(engagement|embauche), undertaking,
      beitrittserklärung, darlehen, schuldschein, schuldanerkenntnis]
    phrases: [
      by and (between|among), (is |)(made and |)entered into (as of|on|by|this|effective|between),
      agreement (is made|dated|made), (is |)made (as of|effective|this|between), now therefore, in witness whereof,
      witnesseth, (agree|agrees|agreed) as follows, hereinafter (referred|called|the), good and valuable consideration,
      in consideration of the (mutual|premises|foregoing), (the|both) parties (hereto|hereby|agree),
      the parties have (executed|caused|agreed), the following (agreement|terms and conditions),
      intending to be legally bound, this (agreement|contract|lease|amendment),
      (principal place of business|registered office|principal offices) (at|is|located),
      organized (and existing |)under the laws, signed (for and |)on behalf of, we are pleased to offer you,
      your employment (will|with), (tenant|employee) (shall|agrees),
      (nachfolgend|nachstehend|im folgenden) (auch|kurz|als|genannt|arbeit*|mieter*|vermieter*|auftrag*|käufer*|verkäufer*),
      (folgender|folgenden|nachstehender|folgende) (vertrag|mietvertrag|arbeitsvertrag|kaufvertrag|vereinbarung|darlehensvertrag),
      vertrag geschlossen, (vereinbaren|schließen) (die parteien|folgende*), dieses vertrag(e|)s, dieser vereinbarung,
      bedürfen (zu ihrer wirksamkeit |)der schriftform, mündliche nebenabreden, salvatorische klausel,
      (miet|arbeits)verhältnis beginnt,
      der (mieter|arbeitnehmer|auftragnehmer|käufer) (verpflichtet sich|erhält|ist verpflichtet),
      wird folgendes vereinbart, entre les soussigné*, ci-après (dénommé*|désigné*), il (a été|est) (convenu|arrêté),
      (le|du|au) présent (contrat|bail|avenant), la présente convention, en (deux|trois|2) exemplaires, lu et approuvé,
      les parties conviennent, et d'autre part, de ondergetekenden, hierna te noemen, komen (het volgende |)overeen,
      deze overeenkomst, in tweevoud, (el|del) presente contrato, de una parte, reunidos, (il|del) presente contratto,
      si conviene (e si stipula|quanto segue), (delighted|happy|excited) to offer you,
      (accepted and agreed|agreed and accepted),
      (either|each|neither|the other|the receiving|the disclosing) party (may|shall|will|agrees),
      (constitutes|contains|sets forth) the entire (agreement|understanding),
      (shall be|is) governed by (and construed|the laws), duly authori(z|s)ed representatives,
      (landlord|lessor|seller) (lets|leases|agrees|shall), for value received, the undersigned,
      hereby (agree*|grants|appoints), (beide|die) (vertrags|)parteien (sind|vereinbaren|verpflichten|erhalten),
      unter ausschluss (der|jeglicher) (gewährleistung|sachmängelhaftung), (läuft|wird) auf unbestimmte zeit,
      dieser vertrag, (est|sera) (engagé|engagée|embauché|embauchée),
      (est|a été) (conclu|conclue|consenti) (pour|entre|à), en double exemplaire, chacune des parties,
      der vertrag (verlängert sich|beginnt|kann von), party (a|b) (shall|will|agrees),
      your (employment|tenancy) (began|begins|commences|starts), accept (its|these|the above) terms, sold as seen,
      i have (today |)sold, i agree to (pay|repay|sell|rent), (confirm|offer you) (your|the) (appointment|position),
      sign and return, (ihres|des) (arbeits|miet)vertrag(e|)s, unterschrieben zurück, übrigen (bestimmungen|regelungen),
      gekauft wie gesehen, reconna(is|ît) devoir, (je m'|nous nous )engage(ons|) à, (retourner|renvoyer) un exemplaire,
      (like|invite) you to join, (starting|annual|base) salary (will be|of|is), this offer (expires|is contingent),
      confirmer votre (embauche|engagement|recrutement),
      terms of your employment, sign the enclosed copy]
    fields: [
      effective date, recitals, whereas, governing law, term and termination, landlord, tenant, monthly rent,
      security deposit, entire agreement, definitions, contract (no|number), party (a|b), lessor, lessee, buyer, seller,
      borrower, vermieter*, mieter*, vertragsgegenstand, vertragsbeginn, mietsache, mieträume, mietzeit, kaution,
      probezeit, kündigung*, schlussbestimmungen, präambel, kaufpreis, verkäufer*, käufer*, (mindest|vertrags)laufzeit,
      vergütung, zwischen, arbeitszeit, bailleur, locataire, objet du contrat, durée du (contrat|bail),
      dépôt de garantie, période d'essai, préambule, d'une part, résiliation, rémunération, loyer, verhuurder, huurder,
      arrendador, arrendatario, cláusulas, locatore, conduttore, confidential information, (disclosing|receiving) party,
      severability, counterparts, base salary, commencement date, darlehens(nehmer*|geber*|betrag), sollzins*,
      auftragnehmer*, urlaub, nebenkosten, employeur, emprunteur, preneur, prestataire, taeg]
    terms: [
      hereby, herein, hereof, hereunder, hereto, thereof, shall, parties, indemnif*, pursuant to, terminat*,
      obligations, exhibit, set forth, vertragspartei*, vertragspartner, gerichtsstand, verpflichtet, vereinbart,
      arbeitnehmer*, auftraggeber*, s'engage, préavis, les parties, salarié*, partijen, las partes, le parti]
    structure: [dates, numbered clauses, address, amounts]
    against: [markup]
    resembles: [book]

  legal:
    titles: [
      last will, will and testament, codicil, living will, power of attorney, deed, affidavit, statutory declaration,
      judgment, judgement, decree, court order, summons, subpoena, advance (health care |)directive, grant of probate,
      declaration of trust, articles of (incorporation|association|organization), notice (to quit|of termination),
      certificate of title, title register, testament, "*vollmacht", (patienten|betreuungs)verfügung, urteil, beschluss,
      erbschein, grundbuch*, "*kündigung", eidesstattliche (versicherung|erklärung), zulassungsbescheinigung,
      fahrzeugbrief, mahnbescheid, bußgeldbescheid, klage, handelsregister*, procuration, jugement, arrêt,
      acte (de vente|de notoriété|de donation|authentique), assignation, mise en demeure, certificat d'immatriculation,
      extrait kbis, statuts, mandat de protection future, directives anticipées, volmacht, vonnis, akte van, testamento,
      escritura, sentencia, poder notarial, sentenza, procura, atto di,
      (divorce|custody|protection|final|consent) order, order granting, complaint, petition for,
      letters (testamentary|of administration), closing disclosure, vehicle registration, certificate of incorporation,
      erbvertrag, schenkungsurkunde, vollstreckungsbescheid, einspruch, widerspruch, gesellschafterliste,
      lettre de (résiliation|démission|licenciement), ordonnance de (référé|non-conciliation), titre de propriété,
      attestation (de propriété|immobilière), avis de contravention, letzter wille]
    phrases: [
      being of sound mind, (my|this) last will, i (hereby |)(revoke|appoint|bequeath|give devise|nominate),
      my (executor|attorney-in-fact), (sworn|subscribed) (to |and sworn to |)before me, personally appeared,
      my commission expires, being duly sworn, it is (hereby |so |further |)(ordered|adjudged),
      in the (united states |)(district|superior|county|high|family|circuit|supreme|probate) court,
      (district|superior|circuit) court (of|for), grants and conveys, know all (men|persons) by these, signed as a deed,
      i hereby give notice, im namen des volkes, für recht erkannt,
      (vor mir|vor dem) (dem |)(unterzeichnenden |unterzeichneten |)notar*, verhandelt (zu|in|am), vorgelesen genehmigt,
      mein letzter wille, im vollbesitz meiner, (bevollmächtige|kündige) (ich |)hiermit,
      hiermit (bevollmächtige|kündige*), zu (meinem|meiner|meinen|unseren) (allein|schluss|)erb*, in dem rechtsstreit,
      in der familiensache, die vollmacht (gilt|umfasst), kündigen wir, meinen willen, an eides statt,
      über (den|meinen) tod hinaus, au nom du peuple français, par ces motifs, par-devant (maître|me),
      a reçu le présent acte, ceci est mon testament, sain de corps et d'esprit, saine de corps, je (lègue|révoque),
      donne (par la présente |)(pouvoir|procuration), bon pour pouvoir,
      tribunal (judiciaire|de grande instance|d'instance|de commerce), in naam van de koning, verschenen voor mij,
      ante mí, in nome del popolo italiano, (avanti|innanzi) a me, in re the, the court (has|finds|orders|having),
      residue of my estate, (erteile|erteilen) (ich |wir |)hiermit, hiermit (erteile|setze|widerrufe|lege) ich,
      (mich|uns) in allen (angelegenheiten|persönlichen), (wird|werden) (geschieden|verurteilt),
      die kosten des (verfahrens|rechtsstreits), die erschienenen, (le tribunal|la cour) statuant,
      (pour|de) me représenter, (ont|a) comparu, je vous (notifie|mets en demeure), ma (décision de |)démission,
      als (alleinerben|alleinerbin|erben) ein, zu gleichen teilen, l'an deux mil*, notaire soussigné*,
      acte authentique à, (notaire|notaire associée|notaire associé) a reçu, office notarial, dont acte,
      conseil de prud'hommes, audience publique, aux dépens]
    fields: [
      case (no|number), plaintiff*, defendant*, petitioner, respondent, claimant, grantor, grantee, testator,
      notary public, witness*, title number, (state|county) of, aktenzeichen, geschäftsnummer, urkundenrolle, ur-nr,
      uvz-nr, amtsgericht, landgericht, kläger*, beklagte*, antragsgegner*, vollmachtgeber*, bevollmächtigte*,
      flurstück, gemarkung, tatbestand, entscheidungsgründe, fahrzeug-identifizierungsnummer, n rg, demandeur,
      demanderesse, défendeur, défenderesse, mandant, mandataire, greffier, notaire, cadastre, zaaknummer, notaris,
      notario, notaio, repertorio, judge, clerk of, docket, attorney for, richter*, prozessbevollmächtigte*, wohnhaft,
      bestandsverzeichnis, demeurant]
    terms: [
      executor, estate, beneficiar*, probate, heirs, court, attorney, notar*, erbe*, nachlass, rechtsanw*, widerruf*,
      fristgerecht, héritier*, légataire, succession, avocat, code civil, audience]
    structure: [dates, address, numbered clauses]
    against: [markup]
    requires: [dates, address, identifiers]

  certificate:
    titles: [
      certificate, diploma, (academic|official|student|school) transcript, transcript of records,
      (letter of|employment) (reference|verification), reference letter, letter of recommendation, marriage licen(c|s)e,
      certified copy of an entry, statement of results, report card, "*zeugnis", "*urkunde", "*bescheinigung",
      zertifikat, diplom, teilnahmebestätigung, meisterbrief, gesellenbrief, meldebestätigung, certificat, diplôme,
      attestation, acte de (naissance|mariage|décès), relevé de notes, livret de famille, getuigschrift, certificaat,
      geboorteakte, certificado, certificato, attestato, certification of (birth|death|marriage|vital record),
      record of (achievement|birth), (birth|death|marriage) record, leistungsnachweis, notenspiegel, notenübersicht,
      extrait (d'acte|de casier judiciaire), bulletin (scolaire|trimestriel), brevet]
    phrases: [
      (this is to|hereby|i|we) certify, (this|hereby) certifies, (successfully|satisfactorily) completed,
      has completed (the|all|a), (is|has been|was) (hereby |)(awarded|presented|conferred|admitted) (to|the|upon),
      (has |have |)conferred (upon|on), the degree of, rights (and |honors and |)privileges,
      (joined|united) in (holy |lawful |)(marriage|matrimony|wedlock), to whom it may concern,
      (a |)true (and correct |)copy of, in recognition of, (was|has been) employed (by|with|at|as),
      hiermit (wird|bestätigen wir|bescheinigen wir), wird (hiermit |)(bescheinigt|bestätigt),
      erfolgreich (teilgenommen|abgeschlossen|abgelegt), (prüfung|erfolg) (bestanden|teilgenommen),
      den (akademischen |hochschul)grad, verleiht (mit dieser urkunde|herrn|frau|hiermit),
      (vollsten|vollen) zufriedenheit, in unserem (unternehmen|hause) (als|tätig), auf eigenen wunsch,
      die ehe geschlossen, allgemeinen hochschulreife,
      (certifie|certifions|atteste|attestons) (que|par la présente|avoir), (servir et |)valoir ce que de droit,
      est (décerné|délivré|conféré)(e|) à, a suivi (avec succès|la formation),
      (copie|extrait) (certifié |certifiée |)conforme, copie intégrale, vu le procès-verbal du jury, pour en jouir,
      officier de l'état civil, verklaart (hierbij |)dat, (se |)certifica que, si (certifica|attesta) che,
      having (satisfied|fulfilled|completed) the, certifies that, this (letter |)is to confirm that,
      vital (statistics|records), hat (am|an der|an dem) (seminar|lehrgang|kurs|schulung|fortbildung),
      wünschen (ihm|ihr) (für|alles|weiterhin), (a été|est) (employé|employée|inscrit|inscrite|admis|admise),
      libre de tout engagement, (an einer|an einem|an der|am) (schulung|seminar|lehrgang|kurs|fortbildung),
      has (passed|attended) the, immatrikuliert, is (currently |)enrolled]
    fields: [
      certificate (no|number|id), (date|place) of (birth|marriage|death), (father's|mother's|maiden) name,
      name of (father|mother|child), registrar, registration district, bride, groom, gpa, credits, student (id|number),
      dean, date (awarded|of completion), standesamt, standesbeamt*, geburtsname, geburts(ort|tag), geboren am,
      registernummer, gesamtnote, durchschnittsnote, matrikelnummer, prüfungsausschuss*, dekan*, schulleiter*, siegel,
      (né|née) le, mention, le recteur, (fils|fille) de, je soussigné*, vice-chancellor, state file number,
      (county|city) of birth, grade, cause of death, informant, ects, eheschließung, ehe(mann|frau), urkundsperson,
      époux, épouse, graduation date, cumulative, class rank, teilgenommen, unterrichts(einheiten|stunden), verify at,
      credential id]
    terms: [
      bachelor, master of, university, seal, honours, awarded, sehr gut, befriedigend, universität, hochschule, prüfung,
      université, académie, baccalauréat, mairie, république française]
    structure: [dates, identifiers]
    against: [markup, contents list]

  identity:
    titles: [
      passport, (driver's|driver|driving) licen(c|s)e, (identity|identification|id) card, residence (permit|card),
      permanent resident, social security card, (schengen|entry|tourist|immigrant) visa, reisepass, "*ausweis",
      führerschein, aufenthaltstitel, identitätskarte, passeport, carte (nationale |)d'identité, permis de conduire,
      (titre|carte) de séjour, carte vitale, paspoort, identiteitskaart, rijbewijs, pasaporte,
      documento nacional de identidad, permiso de conduc*, passaporto, carta d(i|) identità, patente di guida]
    phrases: [
      (signature of|) bearer('s|) signature, signature of bearer, holder's signature,
      unterschrift (der inhaberin|des inhabers), signature du titulaire, this number has been established for]
    fields: [
      surname, given name(s|), nationality, (date|place) of birth, dob, sex, date of (issue|expiry|expiration),
      authority, exp, iss, (passport|document|licence|license|card) (no|number), dl(n|), hgt, wgt, eyes, hair, height,
      class, restrictions, endorsements, donor, dvla, vornamen, staatsangehörigkeit, geburts(ort|tag|datum), gültig bis,
      augenfarbe, größe, behörde, bundesrepublik deutschland, prénom(s|), nationalité, (date|lieu) de naissance, sexe,
      taille, date (d'expiration|de délivrance), autorité, république française, united states of america,
      european union, nationaliteit, apellidos, nacionalidad, cognome, cittadinanza, place of issue,
      issuing (authority|country|state), date de naiss*, né le, wohnort, geboortedatum, aadhaar,
      permanent account number]
    structure: [machine-readable zone, dates, few sentences, identifiers, taxpayer id]
    against: [prose, markup, contents list]
    requires: [dates, machine-readable zone, identifiers]

  insurance:
    titles: [
      insurance (policy|certificate|card|schedule), policy (schedule|declarations|summary|document|renewal),
      declarations page, certificate of (motor |liability |)insurance, schedule of insurance, renewal (notice|schedule),
      explanation of benefits, (pension|annual benefit|social security) statement, "*versicherungsschein",
      "*versicherung", versicherungs(police|bestätigung|nachweis|verlauf), police,
      renten(information|bescheid|auskunft), standmitteilung, beitrags(rechnung|anpassung|bescheid),
      leistungsabrechnung, (attestation|contrat|police|certificat) d'assurance, avis d'échéance,
      relevé (de carrière|d'information*), carte verte, attestation de (droits|tiers payant), polisblad,
      pensioenoverzicht, póliza, polizza, insurance, claim (summary|settlement), beitragsbescheinigung,
      schaden(abrechnung|meldung), meldebescheinigung zur sozialversicherung,
      assurance (habitation|auto|automobile|vie|santé), notification de retraite,
      décompte de (remboursement|prestations), constat amiable, vos remboursements, (proof|evidence) of insurance,
      (auto|insurance) (id|identification) card]
    phrases: [
      your (policy|cover|coverage) (will|is|has|starts|renews), this policy (is|covers|provides),
      thank you for (insuring|renewing), this is not a bill, your (state |)pension (is|will|at|pot),
      versicherungsschutz (besteht|beginnt), wir (gewähren|bieten ihnen) versicherungsschutz,
      ihre (künftige |)(regel|)altersrente, versichert (ist|sind), (est|sont) (assuré|garanti)(e|s|) (par|pour|auprès),
      (régie|régi) par le code des assurances, votre cotisation, your (new|renewal|annual) premium,
      insurance premium tax, (policy|insurance|cover) is due (for renewal|to renew), your claim (has|for|was),
      ihr (neuer |monatlicher |)beitrag (beträgt|ab|ändert), rentenanwartschaft, titulaire (du|d'un) contrat,
      votre contrat (d'assurance|auto|habitation|santé), (est|sont) assuré(e|s|) (en|contre), bei uns versichert]
    key_fields: [deutsche rentenversicherung, versicherten(nummer|-nr)]
    fields: [
      policy (no|number|period|term|type), policyholder, (named |)insured, insurer, period of (insurance|cover),
      sum (insured|assured), (annual |total |monthly |)premium, deductible, excess, coverage*,
      (limit|limits) of (liability|indemnity), bodily injury, property damage, claim (no|number), beneficiary,
      underwritten by, no claims, member id, retirement (date|age), transfer value, versicherungs(schein|)(-nr|nummer),
      versicherungs(nehmer*|beginn|summe|dauer|ablauf|ort|umfang|steuer), versicherte (person*|risik*),
      selbstbeteiligung, deckungssumme, jahresbeitrag, zahlweise, schaden(nummer|freiheitsklasse), rückkaufswert,
      entgeltpunkte, tarif, (n|numéro) de (police|sociétaire|contrat|sinistre), souscripteur, assuré(e|), sociétaire,
      franchise*, garanties, cotisation (annuelle|ttc), échéance (principale|annuelle), date d'effet,
      responsabilité civile, trimestres, polisnummer, verzekeringnemer, verzekerde, eigen risico, premie, tomador,
      asegurado, contraente, assicurato, massimale, collision, death benefit, (allowed|covered) amount, plan paid,
      copay, group (no|number), versicherungsjahr, bonus-malus, base de remboursement, bénéficiaire*,
      numéro de sécurité sociale, montant (versé|remboursé), participation forfaitaire, erstattung*, naic]
    terms: [
      insurance, liability, claim*, pension, "*haftpflicht*", hausrat*, "*kasko", beitrag, rente, assurance*, assureur,
      sinistre*, mutuelle, retraite]
    structure: [dates, amounts, identifiers, address]
    against: [markup]
    requires: [dates, amounts, identifiers]
    requires_if_impersonal: [address]

  medical:
    titles: [
      discharge (summary|letter),
      (medical|lab|laboratory|pathology|radiology|operative|test|imaging) (report|results|record|certificate),
      (vaccination|immunization|immunisation) (record|certificate|card|history), prescription, (after |)visit summary,
      (progress|consultation|clinic) (note|letter), referral letter, fit note, arztbrief, entlass(ungs|)(brief|bericht),
      "*befund", befundbericht, op-bericht, impf(pass|ausweis|zertifikat), arbeitsunfähigkeitsbescheinigung,
      ärztliche(s|) (attest|bescheinigung), überweisungsschein, privatrezept, medikationsplan, ordonnance,
      compte rendu (d'hospitalisation|opératoire|de consultation|d'examen|radiologique), certificat médical,
      lettre de sortie, résultats d'analyse(s|), carnet de vaccination, arrêt de travail, ontslagbrief,
      informe (médico|de alta), referto, lettera di dimissione, (blood|lab) (test|work),
      patient (summary|report|record), laborbericht, laborwerte, attest, heilmittelverordnung, heil- und kostenplan,
      mutterpass, bilan sanguin, feuille de soins, hématologie, biochimie, échographie, radiographie,
      scanner (thoracique|abdominal|cérébral), irm, (mri|ct|x-ray|ultrasound) of, (brillen|hilfsmittel)verordnung,
      impf(nachweis|bescheinigung)]
    phrases: [
      history of present illness, (past medical|family) history, (thank you for|thanks for) referring,
      (was|were) (admitted|discharged) (to|on|with|home), i (saw|reviewed) (this|your|mr|mrs|ms),
      year-old (man|woman|male|female), (tablet|capsule)(s|) (by mouth|daily|twice|once|three),
      (wir |)berichten (wir |ihnen |)über (ihre|unsere|den|die|o.g.), (gemeinsame|gemeinsamen|o.g.) patient*,
      in unserer (stationären|ambulanten), kollegialen grüßen, sehr geehrte(r|) (frau kollegin|herr kollege),
      (cher|chère) (confrère|consoeur), confraternellement, votre patient(e|),
      (comprimé|gélule|sachet)(s|) (par jour|matin|le matin|le soir), geachte collega, on examination,
      (mg|ml) (once|twice|three times|daily), no acute, (presents|presented) with a,
      (kein|ohne) (nachweis|anhalt) (von|für|einer|eines), stellte sich (am|bei uns|in unserer),
      pendant (5|6|7|8|10) jours, certifie avoir examiné, je (vous adresse|revois|vois en consultation),
      (once|twice|times) (a day|daily) for, j'ai (vu|examiné|reçu) (ce jour|en consultation), état de santé de,
      (pas de|aucune) contre-indication]
    fields: [
      patient (name|id|)*, mrn, nhs (no|number), dob, date of (birth|admission|discharge|service), diagnos*,
      chief complaint, medications, allergies, (reference|normal) (range|interval), specimen,
      (attending|ordering|referring) (physician|provider), impression, findings, vital signs, blood pressure, refills,
      vaccine, lot (no|number), h(a|)emoglobin*, cholesterol, creatinin*, glucose, mg/dl, mmol/l, anamnese, medikation,
      therapie*, beurteilung, procedere, epikrise, referenzbereich, normbereich, leukozyten, erythrozyten, krankenkasse,
      geb. am, impfstoff, icd-10, antécédents, motif (d'hospitalisation|de consultation), traitement*, examen clinique,
      prescripteur, valeurs de référence, leucocytes, hématies, plaquettes, glycémie, rpps, prélevé le, (né|née) le,
      indi(c|k)ation, clinical history, collected, tsh, hba1c, platelet*, wbc, sodium, potassium, kreatinin, hämoglobin,
      thrombozyten, cholesterin, befund*, mrt, dosierung, hémoglobine, posologie, finess, médecin traitant, rx, sph,
      cyl]
    terms: [
      mg, hospital, clinic*, physician, symptom*, dr. med, klinik*, facharzt, fachärztin, praxis, docteur, médecin,
      hôpital, paciente, paziente, imagerie, radiolog*, examen, laborato*, patient*, dental, tooth, an(a|)esthe*, zahn*,
      impf*]
    structure: [dates, identifiers, address, party]
    against: [markup, contents list]
    requires: [dates]
    requires_if_impersonal: [dates]

  statement:
    titles: [
      (account|bank|card|checking|savings|brokerage|portfolio|monthly|quarterly|mortgage|loan|earnings|pay|activity|dividend) statement,
      statement, e-statement, statement of (account*|earnings), pay (slip|stub|advice), (salary|wage) slip,
      (trade|transaction) confirmation, contract note, (dividend|remittance|payment) advice, "*kontoauszug",
      depot(auszug|aufstellung|übersicht), rechnungsabschluss,
      (gehalts|lohn|entgelt|verdienst|bezüge|kreditkarten|wertpapier|fonds|dividenden|zins)abrechnung,
      (entgelt|verdienst)(nachweis|bescheinigung), abrechnung (der brutto*|kauf|verkauf), bezügemitteilung,
      (dividenden|ertrags|zins)gutschrift, erträgnis*, ertragsmitteilung, vermögens(ausweis|übersicht),
      wertpapier(kauf|verkauf), börsenabrechnung, ausschüttung, dividende, vorabpauschale, sammelabrechnung,
      finanzreport, steuerliche behandlung, relevé (de compte*|bancaire|d'opérations|de portefeuille|de carte|mensuel),
      extrait de compte, (bulletin|fiche) de (paie|paye|salaire), avis (d'opéré|d'opération*|d'exécution),
      décompte de salaire, rekeningafschrift, "*afschrift", loonstrook, salarisspecificatie, extracto, estado de cuenta,
      nómina, estratto conto, busta paga, cedolino, nota (di eseguito|informativa), relevé, transaction history,
      umsatz(anzeige|übersicht), kontoübersicht, lohnzettel, (gehalts|lohn)nachweis, abrechnung, orderabrechnung,
      (depot|konto)abschluss, zinsbescheinigung, saldenbestätigung, tableau d'amortissement]
    key_fields: [
      (opening|closing|beginning|ending|previous|new) balance, balance (brought|carried) forward,
      minimum (payment|amount due), credit limit, net pay, gross pay, pay period, statement (date|period), kurswert,
      gesamtbrutto, salaire brut, (alter|neuer) (kontostand|saldo), kontostand am, (anfangs|end|schluss)saldo,
      zu ihren (gunsten|lasten), ausmachender betrag, zu (gunsten|lasten) (ihres |des |)konto*,
      wir haben für sie (gekauft|verkauft), (ancien|nouveau) solde, solde (créditeur|débiteur|précédent|initial|final),
      net à payer avant impôt, conserver ce bulletin, conservez ce bulletin, (vorig|nieuw|begin|eind) saldo,
      saldo (anterior|inicial|iniziale|finale), líquido a percibir, netto (in busta|del mese), solde au,
      (bought|sold) for your account, total (withdrawals|deposits|debits|credits),
      summe (der |)(belastungen|gutschriften), total (earnings|deductions)]
    fields: [
      statement (no|number), account (no|number|summary|type|holder), sort code, balance, withdrawal*, deposit*,
      paid (in|out), money (in|out), debit(s|), credit(s|), available (credit|balance),
      (transaction|posting|value|trade|settlement) date, interest (charged|paid|rate|earned), transaction(s| details),
      pay (date|rate|frequency), (payment|period) (date|ending|end), gross (earnings|amount|salary|), deductions,
      earnings, ytd, year to date, employee (no|number|id|name), ni (no|number), national insurance, tax code, paye,
      (basic|base) (pay|salary), overtime, hours, hourly rate, superannuation, (annual|sick) leave, allowance*, taxable,
      net (amount|income|salary|wages), payroll, federal (tax|withholding), medicare, isin, cusip, commission, shares,
      market value, dividend*, withholding tax, exchange rate, order (type|id), execution, kontonummer, konto-nr,
      buchungs(tag|datum|text), wertstellung, valuta, saldo, kontostand, auszug*, soll, haben, lastschrift*,
      gutschrift*, dauerauftrag, depot(nummer|-nr|inhaber|konto|), wkn, valor*, stück, nominal(e|),
      (ausführungs|devisen|)kurs, provision, handels(tag|platz|zeit), schlusstag, ausführungs(platz|tag),
      auftrags(nummer|-nr), kapitalertrag(s|)steuer, quellensteuer, solidaritätszuschlag, kirchensteuer,
      zahlbarkeitstag, ex-tag, zahltag, verwahr(art|ung*), lagerstelle, verrechnungskonto, anteile, stempel*,
      personal(-nr|nummer), steuerklasse, steuerbrutto, lohnsteuer, lohnart, netto(verdienst|bezüge|lohn|entgelt),
      auszahlungsbetrag, (renten|kranken|pflege|arbeitslosen)versicherung, sv-nummer, solde,
      date (de valeur|d'opération|d'exécution), débit, crédit, total des (opérations|mouvements|cotisations), virement,
      vir sepa, prlv, (n|numéro) de compte, salaire (de base|net), net (imposable|social|payé), csg,
      (part|charges) (patronale*|salariale*), congés, matricule, convention collective, courtage, montant (brut|net),
      cours, rekeningnummer, bruto(loon|), nettoloon, loonheffing, devengos, deducciones, trattenute, competenze,
      data valuta, libellé, consideration, verwendungszweck, übertrag, blz, steuerpflichtig*, ausschüttung, dividende,
      cotisations, gross, net, zinsen, versement, auszahlung, pers.-nr]
    terms: [
      bank*, iban, bic, atm, transfer, salary, employer, pension, securities, überweisung, sparkasse, wertpapier*, etf,
      ucits, kauf, verkauf, gehalt, banque, prélèvement, urssaf, retraite]
    structure: [many amounts, dates, many dates, isin, iban, few sentences]
    against: [prose, markup, contents list]
    requires: [amounts]
    requires_if_impersonal: [dates, amounts]

  invoice:
    titles: [
      invoice, receipt, bill, credit (note|memo), (order|payment|booking) confirmation, warranty (card|certificate),
      guest folio, payment reminder, rechnung,
      (schluss|abschlags|teil|jahres|honorar|handwerker|arzt|mobilfunk|telefon|strom|hotel|korrektur|storno|sammel|monats|kosten)rechnung,
      (jahres|nebenkosten|betriebskosten|heizkosten|strom)abrechnung, rechnungskorrektur, quittung,
      kassen(bon|beleg|zettel), (kunden|zahlungs|kauf|bewirtungs)beleg, gutschrift, mahnung, zahlungserinnerung,
      garantie(schein|karte|urkunde), bestellbestätigung, gebührenbescheid, honorarnote, facture, reçu, quittance,
      ticket (de caisse|client), note (d'honoraires|de frais), avoir n, bon de garantie, factuur, kassabon, creditnota,
      factura, recibo, fattura, ricevuta, scontrino, documento commerciale, cash (sale|bill), sales (slip|draft),
      guest check, fee note, debit note, kostennote, auftragsbestätigung, buchungsbestätigung, appel de (fonds|charges),
      confirmation de (commande|réservation), liquidation vom, privatliquidation]
    phrases: [
      thank(s| you) for (your business|your order|your purchase|your payment|shopping|dining|your visit|staying),
      please (remit|pay by|come again), make (all |)(checks|cheques) payable, payment (is |)due (within|upon|by),
      (customer|merchant) copy, (vielen |)dank für (ihren einkauf|ihren auftrag|ihre bestellung|ihren besuch),
      zahlbar (innerhalb|bis|sofort|ohne), (berechnen|stellen) wir ihnen, bitte überweisen sie, erlauben (wir |)uns,
      betrag (dankend |)erhalten, merci de votre (visite|confiance|achat|commande), indemnité forfaitaire,
      pénalités de retard, (pas d'|aucun )escompte, tva non applicable, en votre aimable règlement,
      gracias por su (compra|visita), please pay within, goods sold are, thank you (please|come|for visiting),
      (keep|retain) this receipt, received with thanks, bitten (wir |)um überweisung, es bediente sie,
      (déclare|reconnais) avoir reçu, (here's|here is) your receipt,
      your (order|payment) (has been|was) (received|confirmed), montant prélevé, remercie de votre visite,
      see you (again|soon), (erlaube ich mir|erlauben wir uns), (mir|uns) zu berechnen,
      received (from|of) (mr|mrs|ms|miss), gute fahrt, reçu de (m|mme|monsieur|madame),
      (subscription|membership) (has|was) (been |)renewed, charged to (visa|mastercard)]
    key_fields: [
      invoice (no|number|date), receipt (no|number), rechnungs(-nr|nummer|datum|betrag),
      (n|numéro|date) de (la |)facture, total ttc, factuur(nummer|datum), (número|fecha) de factura, sub total,
      grand total, (amount|balance|total|change) due, (cash|amount) tendered, total (incl|excl|inclusive|including),
      cash, change, rückgeld, zu zahlen]
    fields: [
      invoice (total|id|amount), (bill|billed|ship|sold|invoice) to, (billing|shipping) (address|period), due date,
      payment due, total, total amount, amount (paid|payable), unit (price|cost), price, qty, quantity, description,
      amount, vat, gst*, (sales |)tax, vat (no|number|reg*), payment (terms|method),
      (purchase |)order (no|number|date|id), po (no|number), discount, shipping, cashier, tip, gratuity, visa,
      mastercard, auth(orization|) code, server, table, item(s|), current charges, rechnungs(summe|adresse|empfänger),
      (leistungs|liefer)(datum|zeitraum), (bestell|beleg)(-nr|nummer|datum), (einzel|gesamt|stück)preis,
      (netto|brutto|gesamt|zahl|end)betrag, (zwischen|gesamt|)summe, menge, mwst, ust, (mehrwert|umsatz)steuer, ust-id*,
      zahlungs(ziel|bedingungen|art), skonto, netto, brutto, art(ikel|)(-nr|nummer), bezeichnung, pos,
      gegeben, bar, kartenzahlung, tse*, bon-nr, versandkosten, (n|numéro|date) de (la |)(facturation|commande),
      facture n(o|), (total|montant|prix) (ht|tva), (montant|prix) ttc, tva, prix unitaire, pu ht, quantité, qté,
      désignation, (net|total|reste|montant) à payer, date d'échéance, (mode|conditions) de (règlement|paiement),
      sous-total, espèces, rendu, carte bancaire, siret, btw, totaal, subtotaal, aantal, omschrijving, te betalen,
      vervaldatum, iva, base imponible, cantidad, importe, precio, imponibile, totale, partita iva, quantità, importo,
      prezzo, rounding, service charge, tend, debit card, credit card, card (no|number|type), approval code,
      terminal (id|no), guests, check (no|number), items sold, hsn, kwh, meter (no|number|reading), rate, kasse,
      girocard, ec-karte, preis, anzahl, gesamt, betrag, verbrauch, zählernummer, abschlag, caisse, cb, montant,
      articles, remise, acompte, consommation, contactless, kontaktlos, sans contact, bezahlt, pump, (park|)gebühr]
    terms: [payment, paid, customer, iban, kunde*, zahlung*, lieferung, paiement, client, livraison]
    structure: [amounts, dates, identifiers, address, few sentences, timestamp, card number]
    against: [prose, markup, contents list]
    requires: [amounts]
    requires_if_impersonal: [dates, amounts]

  cv:
    titles: [curriculum vitae, resume, cv, lebenslauf]
    phrases: [references (are |)available (up|)on request]
    key_fields: [
      (work |professional |)experience, education, (technical |key |)skills, (schul|aus)bildung, "*kenntnisse",
      formation(s|), compétences, opleiding*, formación, istruzione, (employment|work|career) history, berufserfahrung,
      berufliche(r|) (werdegang|erfahrung), expérience(s|) professionnelle(s|), parcours professionnel, werkervaring,
      experiencia (laboral|profesional), esperienz(a|e) (lavorativ*|professional*), berufliche (stationen|laufbahn),
      werdegang, parcours]
    fields: [
      languages, certifications, interests, hobbies, (career |)objective, profile, awards, publications, volunteer*,
      nationality, personal (details|information), persönliche (daten|angaben), weiterbildung, studium, sprachen,
      praktika, hobbys, interessen, familienstand, staatsangehörigkeit, célibataire, nationalité, langues,
      centres d'intérêt, loisirs, diplômes, vaardigheden, idiomas, competenze]
    terms: [
      linkedin, bachelor, master, bsc, msc, university, fluent, native, intern, abitur, muttersprache, fließend,
      universität, baccalauréat, langue maternelle, courant, permis b, stage]
    structure: [year ranges, few sentences, bullets]
    against: [markup, contents list]
    requires: [year ranges, address, few sentences]
    resembles: [paper]

  minutes:
    titles: [
      minutes, meeting (notes|record|summary), "*protokoll", niederschrift, procès-verbal, compte rendu,
      relevé de décisions, notulen, acta de (la |)(reunión|junta|asamblea|sesión), verbale]
    phrases: [
      called (the meeting |)to order, meeting (was |)(adjourned|closed),
      motion (was |)(carried|passed), seconded (by|the), (it was|) resolved that,
      quorum was, eröffnet die (sitzung|versammlung),
      schließt die (sitzung|versammlung), (ist|war) beschlussfähig, (wird|wurde) (einstimmig|beschlossen|genehmigt),
      (board|committee|council) (approved|decided|noted), as a true record,
      einstimmig (angenommen|beschlossen|genehmigt|gewählt), ende der sitzung, (la |)séance est (ouverte|levée),
      l'ordre du jour étant épuisé, (adopté|approuvé)(e|) à l'unanimité, après en avoir délibéré, étaient présents,
      secrétaire de séance, opent de vergadering, se levanta la sesión, la seduta è tolta, meeting (was |)held (on|at),
      it was agreed (to|that), minutes were approved, begrüßt die (anwesenden|mitglieder|teilnehmer),
      (cette|la) résolution est adoptée, we agreed (to|that), action items]
    key_fields: [apologies for absence, matters arising, any other business, beschlussfähigkeit]
    fields: [
      present, attendees, in attendance, participants, absent, apologies, agenda, actions, next meeting,
      chair*, decisions, (old|new) business, anwesend*, teilnehmer*, teilnehmende, entschuldigt, tagesordnung,
      top (1|2|3), protokollführ*, schriftführ*, (sitzungs|versammlungs)leit*, nächste(r|s|) (sitzung|termin|treffen),
      enthaltung*, beschluss, verschiedenes, présents, absents, excusés, ordre du jour, prochaine réunion,
      questions diverses, abstention*, aanwezig*, afwezig*, rondvraag, asistentes, orden del día, presenti,
      ordine del giorno]
    terms: [
      meeting, agreed, discussed, committee, board, sitzung, vorstand, "*versammlung", réunion, assemblée, conseil]
    structure: [dates, numbered clauses]
    against: [markup, contents list]
    requires: [dates]

  thesis:
    titles: [
      thesis, dissertation, (master|bachelor|diplom|doktor|magister|abschluss)arbeit, masterthesis, bachelorthesis,
      habilitationsschrift, thèse (de doctorat|présentée|pour), mémoire de (master|fin d'études|maîtrise|recherche),
      proefschrift, "*scriptie", tesis, trabajo (de |)fin de (grado|máster), tesi di]
    phrases: [
      in partial ful(l|)fil(l|)ment, for the degree of, (thesis|dissertation) (submitted|presented),
      this (thesis|dissertation) is (my|the result), doctor of philosophy, zur erlangung (des|der),
      (akademischen |doktor)grades, vorgelegt von, (vorliegende|diese) arbeit selb(st|)ständig,
      keine anderen als die angegebenen, pour (obtenir le|l'obtention du) (grade|diplôme|titre), en vue de l'obtention,
      (présentée |présenté |)et soutenu(e|), soutenu(e|) (publiquement|le), ter verkrijging van de graad, para optar al,
      is my own (original |)work, mémoire (présenté|soutenu)]
    fields: [
      supervisor*, advisor, supervised by, examiner*, (thesis |)committee, (department|faculty|school) of, acknowledg*,
      abstract, "*gutachter*", betreuer*, "*prüfer*", matrikel*, fakultät, abgabe*, studiengang, danksagung,
      (directeur|directrice) de (thèse|mémoire), sous la direction de, jury, rapporteur*, école doctorale,
      remerciements, promotor, relatore, degree of, candidate, declaration, eidesstattliche erklärung, présentée par,
      présenté par]
    terms: [university, master of, bachelor of, universität, hochschule, université]
    against: [markup]
    resembles: [paper, book, report]

  secret:
    titles: [
      (recovery|backup) (codes|key|phrase), backup verification codes, emergency kit, seed phrase, passwords,
      wiederherstellungs(codes|schlüssel), zugangsdaten, passwörter, (codes|clé) de (secours|récupération),
      mots de passe]
    phrases: [
      url username password, login_username login_password, title username password, name url username,
      each (backup |recovery |)code (can|may) (only |)be used (only |)once, you can only use each backup code once,
      keep these (backup |recovery |)codes, bitlocker drive encryption recovery key, jeder code kann nur einmal,
      chaque code ne peut]
    fields: [
      (master |)password, secret key, recovery key, username, pin, puk, passwort, kennwort, benutzername, mot de passe,
      identifiant]
    structure: [private key, code list, few sentences]
    requires: [private key, code list, few sentences]

any_record:
  phrases: [
    dear (mr|mrs|ms|sir|dr), yours (sincerely|faithfully), sehr geehrte*, mit freundlichen grüßen, madame monsieur,
    veuillez agréer, (maschinell|elektronisch) erstellt, ohne unterschrift, fait à, guten tag (herr|frau),
    freundliche grüße, sincerely, je soussigné*, in witness whereof, by and between, entre les soussigné*]
  key_fields: [
    (account|customer|policy|invoice|member|claim|case|order) (no|number),
    (kunden|konto|vertrags|rechnungs|versicherungs|matrikel|personal|schaden)(nummer|-nr),
    (compte|contrat|client|sinistre|dossier|facture) n]
  fields: [
    (customer|client|reference) (no|number|id), (our|your) ref*, signature, signed, page 1 of, kunden(-nr|nummer),
    (unser|ihr) zeichen, unterschrift, ort datum, seite 1 von, herrn, datum, date, (n|numéro|référence) client,
    klantnummer, firma]

non_records:
  manual:
    titles: [
      manual, handbook, guide, tutorial, instructions, documentation, quick start, getting started, readme, faq,
      release notes, data sheet, user reference, "*handbuch", "*anleitung", gebrauchs(anweisung|information),
      dokumentation, referenz, datenblatt, manuel (d'utilisation|d'installation|d'instructions|de|du|utilisateur),
      mode d'emploi, notice d'utilisation, tutoriel, handleiding, gebruiksaanwijzing, manuale, guía, guida, procedures,
      playbook, guidelines, (expense|travel|payment|procurement|retention) policy, richtlinie,
      (employee|staff) handbook]
    phrases: [
      this (manual|handbook|guide|tutorial|package|module|documentation|option|command|dialog),
      (read|save|keep) (these|all) instructions, safety (instructions|precautions), troubleshooting,
      (right|double)-click, click (on |)the, dialog box, drop-down, package leaflet,
      quick (install|installation|setup|start) guide,
      (diese|dieser|dieses|diesem) (anleitung|bedienungsanleitung|handbuch*|paket*|option|dialog*), sicherheitshinweise,
      klicken sie, wählen sie, fehlerbehebung, schaltfläche, ce (manuel|guide|paquet|module),
      cette (option|commande|notice|extension), consignes de sécurité, cliquez, sélectionnez, boîte de dialogue,
      dépannage, deze handleiding, klik op, haga clic, fare clic, the purpose of this (policy|document|procedure),
      this (policy|page) (applies to|describes|explains), this document (describes|explains), step 1, schritt 1,
      étape 1]
    terms: [
      click, button, menu, settings, install*, configur*, screen, tab, window, warning, select, press, default, command,
      synopsis, usage, version, menü, einstellungen, taste, fenster, befehl*, datei*, gerät*, bouton, fenêtre, onglet,
      paramètres, fichier*, appareil]
    structure: [contents list, many pages, markup]

  guide:
    titles: [
      how to, what is, tips (for|on|and), checklist, explained, fact sheet, instructions for, guidance, ratgeber,
      leitfaden, merkblatt, tipps, checkliste, was ist,
      comment (faire|rédiger|remplir|déclarer|lire|résilier|obtenir|établir), conseils, tout savoir, fiche pratique,
      wikipedia, publication, notice (explicative|pour remplir), ausfüllhilfe, erläuterungen zu(r|m|),
      (ce qu'il faut|à) savoir, information für patienten, packungsbeilage]
    phrases: [
      (in |)this (article|post|chapter|lesson),
      how to (write|create|make|read|file|fill|calculate|prepare|get|choose|apply), what is (a|an),
      frequently asked questions, (should|must) (always |)(include|contain), step-by-step, min read,
      related (articles|posts), common mistakes, (is|are) a (legal |commercial |written |)document,
      not (constitute |)(legal|tax) advice, (in |)diese(m|r|s) (artikel|beitrag|ratgeber|kapitel), was ist (ein|eine),
      (erfahren|lesen) sie, das wichtigste in kürze, häufige (fragen|fehler), pflichtangaben, schritt für schritt,
      lesezeit, (dans |)(cet article|ce chapitre), qu'est-ce (qu'un*|que), mentions obligatoires,
      (doit|doivent) (comporter|contenir|figurer|mentionner), comment (rédiger|faire|remplir|déclarer|obtenir|créer),
      questions fréquentes, à lire aussi, bon à savoir, for use in preparing, this publication,
      diese(s|r) (merkblatt|broschüre), cette brochure, who (must|should) file, (specific|line) instructions,
      purpose of form, tragen sie, (these|the) notes (to|will) help, help you (fill|complete), use these notes]
    terms: [tip(s|), learn, example(s|), beispiel*, tipp(s|), exemple(s|), astuce*]
    structure: [questions]

  paper:
    titles: [
      abstract, working paper, white paper, technical report, request for comments, case (report|study),
      (original|research|review) article, originalarbeit, kasuistik, cas clinique]
    phrases: [
      (in |)this (paper|study), we (propose|present|show|introduce|evaluate|find), related work, arxiv, proceedings of,
      journal of, corresponding author, doi.org, (our|experimental) results, state-of-the-art, status of this memo,
      in dieser (arbeit|studie), zeitschrift für, nous (proposons|présentons|montrons), cette étude,
      recommended citation, we (argue|examine|report|describe|analyse|analyze), et al,
      (this|the present) (essay|review), der (vorliegende |)(beitrag|aufsatz) (untersucht|zeigt),
      nous (rapportons|analysons|étudions), conflicts of interest, we study, jel (classification|codes)]
    fields: [
      abstract, keywords, introduction, references, doi, issn, methods, zusammenfassung, schlüsselwörter, einleitung,
      literatur*, mots-clés, bibliographie]
    terms: [et al, dataset*, hypothes*, experiment*, analysis, theorem, university, research]
    structure: [citations]

  book:
    titles: [a novel, preface, foreword, vorwort, avant-propos]
    phrases: [
      isbn, project gutenberg, first published, (first|second|third|revised) edition, library of congress,
      no part of this (book|publication), this book, (dieses|diesem) buch*, deutsche nationalbibliothek, dépôt légal,
      achevé d'imprimer, (ce livre|cet ouvrage)]
    fields: [
      chapter, contents, preface, translated by, kapitel, inhaltsverzeichnis, auflage, chapitre, table des matières,
      sommaire]
    terms: [publisher*, published, author, verlag, éditions]
    structure: [many pages, contents list]

  presentation:
    titles: [presentation, lecture, webinar, vorlesung, präsentation, vortrag, training, schulungsunterlagen]
    phrases: [
      thank you for your attention, any questions, key takeaways, learning objectives, dank für ihre aufmerksamkeit,
      merci de votre attention, lernziele, (folie|slide|diapositive) (1*|2*|3*)]
    fields: [outline, overview, slide, presented by, gliederung, folie]
    structure: [sparse pages, bullets]

  brochure:
    titles: [
      brochure, newsletter, press release, prospectus, broschüre, prospekt, pressemitteilung, communiqué de presse,
      dépliant, magazine, (product|key) information document, key facts, summary of cover, produktinformation*,
      informationsblatt zu versicherungsprodukten, document d'information]
    phrases: [
      (call|contact|visit) us today, (order|book|buy|apply|shop|sign up) now, get a (free |)quote, free trial,
      why choose, limited time, special offer, unsubscribe,
      jetzt (bestellen|buchen|kaufen|abschließen|sichern|informieren), entdecken sie, ihre vorteile, profitieren sie,
      solange der vorrat, découvrez, profitez, offre (spéciale|valable), devis gratuit,
      document (publicitaire|non contractuel), (from|for) (just|only|as little as), schon ab,
      jetzt (berechnen|beraten|vergleichen|wechseln), à partir de seulement, what is (not |)insured,
      was ist (nicht |)versichert, qu'est-ce qui (est|n'est pas) assuré, peace of mind, for a quote, choose (your|from)]
    terms: [discover, enjoy, exclusive, free, save, new, kostenlos, günstig*, gratuit*, avantages]

  report:
    titles: [
      (annual|quarterly|sustainability|interim|research) report, form 10-(k|q),
      (geschäfts|jahres|nachhaltigkeits|quartals|lage|halbjahres|zwischen)bericht, "*jahresfinanzbericht",
      rapport (annuel|d'activité|financier), document d'enregistrement universel, jaarverslag, informe anual,
      résultats (annuels|semestriels|trimestriels), (annual|quarterly|interim|half-year) results]
    phrases: [
      forward-looking statements, (dear|to our) (fellow |)(shareholders|stockholders), (this|annual) report,
      executive summary, financial highlights, management's discussion,
      consolidated (financial statements|balance sheet*|statements of), indicate by check mark, board's report,
      (liebe|sehr geehrte) aktionär*, bericht des aufsichtsrat*, konzern(abschluss|lagebericht|bilanz),
      comptes consolidés, chiffres clés, (mot|message) du président, today (announced|reported), for immediate release,
      (first|second|third|fourth) quarter (20*|results), (media|press|investor) (contact|relations),
      securities and exchange commission washington, pressekontakt, contact presse]
    terms: [
      revenue*, ebitda, growth, strategy, million, billion, fiscal, survey, corporate governance, geschäftsjahr, umsatz,
      wachstum, mio, chiffre d'affaires, croissance]
    structure: [many pages, contents list]

  template:
    titles: [template, "*vorlage", muster(vertrag|brief|rechnung), modèle, sjabloon, plantilla]
    phrases: [
      lorem ipsum, your (company|business) name, (name|logo|text|address) here, click (or tap |)here to enter,
      this template, (diese|dieses) (vorlage|muster), ihr firmenname, ce modèle, nom de (votre|l')entreprise]
    structure: [placeholders]

  form:  # text extraction misses handwriting, so a completed form can look blank
    overrides_name: false
    titles: [application form, antragsformular, formulaire]
    phrases: [
      (please |)(print|complete|write) in (block|capital), in (druck|block)(buchstaben|schrift),
      zutreffendes (bitte |)ankreuzen, rayer la mention inutile]
    structure: [blanks]

  price-list:
    titles: [
      (price|rate) (list|card), tariff, catalog(ue|), menu, schedule of (fees|charges), preisliste, "*katalog",
      preis(verzeichnis|aushang|blatt), (speise|getränke|wein|mittags)karte, tarifs, grille tarifaire, carte des]
    phrases: [
      (all |)prices (include|exclude|are|shown), subject to (change|availability), minimum order, alle preise,
      (preis|)änderungen (und irrtümer |)vorbehalten, mindestbestellwert, (nos|tous les) (prix|tarifs), prix nets,
      starters, main courses, vorspeisen, hauptgerichte, desserts, service compris, formule (midi|du jour),
      plat du jour]
    structure: [many amounts]
    against: [timestamp, card number]

  job-advert:
    titles: [job (description|advert*|posting), vacancy, stellen(anzeige|ausschreibung|angebot), offre d'emploi]
    phrases: [
      about the role, what we offer, (successful|ideal) candidate, we are (looking for|hiring|seeking), how to apply,
      closing date, send your cv, your (tasks|profile), you will have, (m/w/d|w/m/d|m/f/d), wir suchen, suchen wir,
      (ihre|deine) aufgaben, (ihr|dein) profil, wir bieten, (ihre|deine) bewerbung, nous (recherchons|recrutons),
      profil recherché, vos missions, poste à pourvoir, (envoyez|adressez) votre (cv|candidature), h/f, f/h, postulez,
      in (voll|teil)zeit, bewerbung(en|) an]
    fields: [responsibilities, requirements, location, benefits]

  exercise:
    titles: [
      exercise(s|), worksheet, problem set, homework, exam paper, (übungs|aufgaben|arbeits)blatt, übung(en|), klausur,
      exercice(s|) (1|2|3|4|5|6|7|8|9|corrigé*), travaux dirigés, corrigé]
    phrases: [
      (exercise|question|aufgabe|exercice) (1|2|3), worked example, homework, journal entr(y|ies), show your work*,
      (berechnen|bilden|erläutern|buchen|ermitteln) sie, (calculez|enregistrez|expliquez|déterminez), travail à faire]
    overrides_name: false  # a tax worksheet has the same title

  agenda:  # it has the headings of minutes, but reports no result
    refuted_by: [minutes]
    overrides_name: false
    titles: [agenda, notice of (annual general |general |)meeting, einladung, tagesordnung, convocation, ordre du jour]
    phrases: [
      (to|will) be held (on|at), you are (invited|summoned), notice is hereby given, laden wir sie, lade ich sie,
      (se tiendra|aura lieu), vous êtes (convoqué*|invité*), call to order, approval of (the |)minutes,
      genehmigung des protokolls]

  law:
    titles: [
      act (18*|19*|20*), gesetz (über|zur|zum), "*gesetzbuch", (loi|décret) n (19*|20*|7*|8*|9*),
      code (civil|du travail|de commerce), verordnung (über|zur), règlement intérieur]
    phrases: [
      be it enacted, an act to, this (act|regulation|subsection), (these|the following) regulations,
      statutory instrument*, member states shall, diese(s|m) gesetz(es|), dieser verordnung, ausfertigungsdatum,
      der bundestag hat, vollzitat, (la |)présente loi, (le|du) présent (article|code|décret), version en vigueur,
      journal officiel, inkrafttreten, gilt entsprechend, having regard to the treaty, of the european parliament]

  log:
    overrides_name: false
    structure: [log lines]
    requires: [log lines]

  article: {}  # an explanatory text of no other type

  code:
    phrases: [
      spdx-license-identifier, usr/bin/env, documentclass, usepackage, begin document, doctype html, xml version,
      def __init__, include <std*, public static]
    terms: [import, return, self, const, function, string, def, elif, select, insert into, create table]
    structure: [markup]
    requires: [markup]

  terms:  # conditions that are addressed to everybody
    overrides_name: false
    titles: [
      (public|mit|apache|bsd|documentation|artistic|font) licen(c|s)e, end user licen(c|s)e agreement,
      terms (of service|of use|and conditions), privacy (policy|notice), code of conduct,
      (allgemeine |)(geschäfts|nutzungs|versicherungs)bedingungen, agb, datenschutz(erklärung|hinweise),
      conditions générales, politique de confidentialité, algemene voorwaarden, (allgemeine|besondere) bedingungen,
      general (terms|conditions), policy wording, (cookie|data protection) (policy|notice),
      software licen(c|s)e (agreement|terms), lizenz(bedingungen|bestimmungen), (cgv|cgu), mentions légales,
      contrat de licence (utilisateur|d'utilisateur) final, endbenutzer-lizenzvertrag]
    phrases: [
      this licen(c|s)e, free software, permission is hereby granted, redistribution and use,
      by (using|installing|accessing|clicking|downloading), these terms, creative commons, copyright holder*,
      derivative works, diese(r|) (agb|lizenz), (les |)présentes conditions générales, cette licence,
      software foundation, (above|this) copyright notice, (without|no) warranty of any kind, licensed under,
      each contributor, public domain, read this (agreement|licence|license) carefully, between you and,
      before (installing|using) the, last (updated|revised), reverse engineer, if you do not agree,
      we may (terminate|suspend|change|update|modify), en (utilisant|installant),
      (durch|mit) (die|der) (nutzung|installation), (recht auf|droit d')(auskunft|accès), you means, applies to all]
    structure: [numbered clauses, prose]
    against: [card number]

  offer:  # it has the layout of an invoice
    overrides_name: false
    titles: [
      quotation, quote, estimate, delivery note, packing (slip|list), angebot, kostenvoranschlag, lieferschein, devis,
      bon de livraison, offerte, presupuesto, preventivo]
    phrases: [
      (quote|quotation|estimate) is valid, (dieses |das |unser )angebot ist, folgendes angebot, bon pour accord,
      validité du devis]
    key_fields: [(quote|quotation|estimate) (no|number|date), angebots(nummer|datum), angebot nr, devis n]
    structure: [amounts, dates, address, few sentences]

any_non_record:
  phrases: [
    (an invoice|a contract|a payslip|a tax return|a bank statement|a receipt|a lease|a cv|an nda|an insurance policy) (is|must|should|can|needs),
    every (agreement|contract|invoice),
    (send|create|write|issue|submit|sign|signing|creating|writing|file) (a|an|your|their) (invoice|contract|tax return|cv),
    (ein|jeder) (vertrag|arbeitsvertrag|mietvertrag|kaufvertrag|steuerbescheid) (ist|muss|kann|wird|sollte),
    (eine|jede) (rechnung|steuererklärung|vollmacht|kündigung) (ist|muss|kann|wird|sollte|schreiben|erstellen),
    (un|chaque) (contrat|bail|bulletin de paie) (est|doit|peut), (une|chaque) facture (est|doit|peut), last modified,
    edit this page, on this page]
  terms: [
    for (example|instance), e.g., such as, you can, usually, typically, in general, see (also|section|chapter), figure,
    note that, let's, allows you, is used to, can be, zum beispiel, z.b., beispielsweise, können sie, in der regel,
    siehe auch, abbildung, kann man, meist*, normalerweise, ermöglicht, par exemple, vous pouvez, en général,
    généralement, voir aussi, permet*, il est possible, il faut, bijvoorbeeld, por ejemplo, ad esempio,
    you (should|need to|may want|might|will need), we recommend, make sure, it's a, don't, you'll, you're, often,
    sometimes, depends on, means that, learn more, read more, team members, sollten sie, solltest du, kannst du,
    muss man, oft, häufig, grundsätzlich, das heißt, bedeutet, vous devez, souvent, parfois, c'est-à-dire, en principe,
    en savoir plus, table of contents, all rights reserved, trademark*, no part of this, introduction,
    inhaltsverzeichnis, alle rechte vorbehalten, einleitung, table des matières, tous droits réservés, invoices,
    contracts, payslips, vendors, employees, rechnungen, verträge, factures, contrats, salariés, said that]
  structure: [prose, questions, markup, contents list, many pages]

# A word in brackets that asks for a value, as in "[Company name]" or "{{invoice_date}}".
placeholders: [
  name, date, address, amount, insert, company, city, number, your, client, customer, street, zip, phone, email, title,
  party, state, description, datum, adresse, anschrift, betrag, firma, ort, straße, plz, vorname, nachname, nummer,
  einfügen, ihr, ihre, nom, prénom, montant, ville, société, numéro, votre, lieu, naam, nombre, fecha, nome]

# What precedes the name of a person, besides "M.".
honorifics: [mr, mrs, ms, miss, herr, herrn, frau, mme, mlle, monsieur, madame, dhr, mevrouw, sra, sig]

# What precedes the full name of a party at the start of a line, as in "Patient: Ann Lee" and "I, Ann Lee".
party_labels: [
  i, ich, name, nom, patient, patientin, employee, member, customer, recipient, insured, policyholder, tenant, buyer,
  mieter, käufer, kunde, locataire, assuré, salarié]

# A text with many of these may be a diary or a letter, so its length alone never overrides its name.
first_person_words: [i, my, me, ich, mein, meine, mir, mich, je, j, mon, ma, mes, moi]

# They distinguish sentences from labels, and identify the language. Only in English may a numeric date begin with the month.
function_words:
  en: [
    the, of, and, to, a, an, in, is, are, that, for, with, as, be, this, it, or, by, you, can, if, on, from, not, which,
    will, have, was, we, how, about]
  de: [
    der, die, das, und, ist, in, zu, den, von, mit, sie, ein, eine, einer, einen, für, auf, dem, des, nicht, werden,
    wird, im, oder, sich, auch, wenn, sind, es, wie, bei, wir, vom, zur, als, aus, beim, dass, hat, kann, man, wer,
    über]
  fr: [
    le, la, les, de, des, du, et, un, une, est, en, que, qui, pour, dans, par, sur, vous, au, aux, ce, pas, ou, il,
    avec, sont, à, nous]
  nl: [de, het, een, van, en, dat, op, te, voor, met, zijn, niet, aan, wordt, uw]
  es: [el, la, los, las, de, del, y, en, que, un, una, por, con, para, se]
  it: [il, la, di, che, e, un, una, per, del, della, con, non, sono, nel]

# What precedes a date. The document's date is one labelled `issue`; failing that a `generic` one or a letter's dateline;
# then the end of a `period`; then the only other date. Among equals the latest is taken. A date after an `unrelated`
# label, or shortly after a `citation`, is never taken.
date_labels:
  issue: [
    (invoice|issue|statement|bill|billing|receipt|document|notice|report|pay|closing|meeting|agreement) date,
    date (of issue|of invoice|issued|signed|of meeting), issued (on|), iss, signed (on|this), executed (on|this|as of),
    (made|entered into) (effective |)(as of|on|this), dated (as of|this), held on,
    (rechnungs|ausstellungs|beleg|bescheid|abrechnungs|auszugs|erstellungs)datum,
    (ausgestellt|erstellt|unterzeichnet|verhandelt|verkündet) am, (sitzung|versammlung) (vom|am),
    date (de facture|de la facture|de facturation|d'émission|d'établissement|de délivrance|du relevé|d'édition),
    (émis|émise|établi|établie|délivré|délivrée|signé|édité|fait) le, (réunion|séance) du, factuurdatum,
    fecha de (emisión|factura|expedición), data (fattura|di emissione|documento), reported,
    (agreement|contract|lease) (is |)made, entered on this]
  issue_suffix: [beschlossen, für recht erkannt, verkündet]  # these follow the date
  generic: [date, dated, datum, fecha, data, effective (as of|date)]
  period: [
    period (ending|ended|end), (payment|trade|transaction|order|value) date, date paid, paid on, as (of|at),
    (schluss|handels|zahl|buchungs)tag, valuta, (bestell|auftrags)datum, arrêté au, date de (commande|paiement),
    payé le, neuer (kontostand|saldo) (am|vom|per), solde au]
  unrelated: [
    due (date|), date due, pay(able|) by, (date of|) birth (date|), born, dob, expir*, exp, date of expir*,
    valid (until|through|to|from),
    (delivery|ship|start|end|hire|joining|renewal|maturity|arrival|departure|record|ex|commencement) date,
    settlement date, date (of joining|of hire|of admission|of death|joined), since, until, before, rev, revised,
    (last|previous|next) (statement|payment|meeting|bill) (date|), check-in, check-out, fällig*, zahlbar bis,
    zahlungsziel, geburts(datum|tag), geboren, geb, gültig (bis|ab), (liefer|leistungs|eintritts|ablauf)datum, eintritt,
    "*beginn", beginnt am, ablauf, bis (zum|), seit, ab (dem|), stand, (ihr|ihrem) schreiben vom, nächste sitzung,
    (date d'|)échéance, (date de|) naissance, (né|née) le, date (limite|de livraison|d'expiration|d'entrée|d'effet),
    avant le, jusqu'au, à compter du, depuis, vervaldatum, geboortedatum, (fecha de |)(vencimiento|nacimiento),
    (data di |)(scadenza|nascita), next closing date, (service|opening) date,
    (ends|renews|starts|starting|solemnised|solemnized) on, commencing on, alter (kontostand|saldo)]
  citation: [
    act of, law of, regulation*, directive, "*gesetz", "*gesetzes", "*verordnung", richtlinie, fassung, bgbl,
    bmf-schreiben, loi, décret, arrêté du, ordonnance n, (né|née) à, born (in|at), geboren in, ley, legge, decreto]

months:
  1: [january, jan, januar, jänner, janvier, janv, januari, enero, ene, gennaio, gen]
  2: [february, feb, februar, février, févr, fév, februari, febrero, febbraio]
  3: [march, mar, märz, maerz, mrz, mars, maart, mrt, marzo]
  4: [april, apr, avril, avr, abril, abr, aprile]
  5: [may, mai, mei, mayo, maggio, mag]
  6: [june, jun, juni, juin, junio, giugno, giu]
  7: [july, jul, juli, juillet, juil, julio, luglio, lug]
  8: [august, aug, août, augustus, agosto, ago]
  9: [september, sep, sept, septembre, septiembre, settembre, set]
  10: [october, oct, oktober, okt, octobre, octubre, ottobre, ott]
  11: [november, nov, novembre, noviembre]
  12: [december, dec, dezember, dez, décembre, diciembre, dic, dicembre]
