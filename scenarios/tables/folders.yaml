# Identifies directories and files that need special handling. All names are globs, in any letter case.

# These directories are not scanned. Hidden directories never are.
skip: [node_modules, bower_components, site-packages, dist-packages, __pycache__, "*.egg-info", "*.dist-info", __MACOSX,
       CMakeFiles, DerivedData, AppData, cache, caches, lost+found, $RECYCLE.BIN, System Volume Information]
# Nor is a directory that contains one of these entries. The last two mark a former archive and a copy in a former vault.
skip_holding: [CACHEDIR.TAG, pyvenv.cfg, conda-meta, ".ebbtide-owner-*", ebbtide-context.json]
# Nor are these, if they are next to one of the files that are listed for them.
skip_beside:
  target: [Cargo.toml, pom.xml, build.sbt]
  vendor: [composer.json, go.mod, Gemfile, Cargo.toml]
  build: [package.json, build.gradle, build.gradle.kts, CMakeLists.txt, pyproject.toml, setup.py]
  dist: [package.json, pyproject.toml, setup.py]
  Pods: [Podfile]
  Library: [Movies]
  venv: ["*"]
  obj: ["*.csproj", "*.fsproj", "*.vbproj"]
  _build: [mix.exs, dune-project, rebar.config, conf.py]
  deps: [mix.exs]
  cmake-build-debug: [CMakeLists.txt]
  cmake-build-release: [CMakeLists.txt]
  dist-newstyle: ["*.cabal", cabal.project]
  zig-out: [build.zig]

# A directory that is not scanned can be regenerated if it fits one of these: it has one of the names (`named`) and one of
# the entries (`holding`), and lies next to a `manifest` and to one of `beside`. An omitted key always fits.
regenerable:
  - {type: dependencies, named: [node_modules], manifest: [package.json]}
  - {type: dependencies, named: [bower_components], manifest: [bower.json]}
  - type: dependencies
    holding: [pyvenv.cfg]
    manifest: [pyproject.toml, "requirements*.txt", Pipfile, setup.py, setup.cfg, uv.lock, poetry.lock]
  - {type: dependencies, holding: [conda-meta], manifest: [environment.yml, environment.yaml]}
  - {type: dependencies, named: [.tox, .nox], manifest: [tox.ini, noxfile.py, pyproject.toml]}
  - {type: dependencies, named: [.pixi], manifest: [pixi.toml, pixi.lock]}
  - {type: dependencies, named: [vendor], holding: [autoload.php, composer], manifest: [composer.json]}
  - {type: dependencies, named: [vendor], holding: [modules.txt], manifest: [go.mod]}
  - {type: dependencies, named: [Pods], manifest: [Podfile]}
  - {type: dependencies, named: [deps], manifest: [mix.lock]}
  - {type: build-output, named: [target], manifest: [Cargo.toml, pom.xml, build.sbt]}
  - {type: build-output, holding: [CMakeCache.txt], manifest: [CMakeLists.txt]}
  - {type: build-output, named: [build, .gradle], manifest: [build.gradle, build.gradle.kts]}
  - {type: build-output, named: [build], holding: [lib, "lib.*", "bdist.*", "temp.*"], manifest: [pyproject.toml, setup.py]}
  - type: build-output
    named: [dist, build]
    manifest: [package.json]
    beside: [src, app, tsconfig.json, "*.config.*", angular.json]  # a downloaded release has no sources to build from
  - {type: build-output, named: [.next, .nuxt, .svelte-kit, .angular, .parcel-cache, .turbo], manifest: [package.json]}
  - {type: build-output, named: [obj], manifest: ["*.csproj", "*.fsproj", "*.vbproj"]}
  - {type: build-output, named: [_build], manifest: [mix.exs, dune-project, rebar.config, conf.py]}
  - {type: build-output, named: [dist-newstyle, .stack-work], manifest: ["*.cabal", cabal.project, stack.yaml]}
  - {type: build-output, named: [.build], manifest: [Package.swift]}
  - {type: build-output, named: [.dart_tool], manifest: [pubspec.yaml]}
  - {type: build-output, named: [.zig-cache, zig-out], manifest: [build.zig]}
# These are caches too, like each directory with a CACHEDIR.TAG or in the user's cache directory. They are relative to the home directory.
package_caches: [.npm/_cacache, .npm/_npx, .yarn/berry/cache, .local/share/pnpm/store, .bun/install/cache, .cargo/registry, .cargo/git,
                 .gradle/caches, .gradle/wrapper, .m2/repository, .ivy2/cache, .nuget/packages, .composer/cache, .pub-cache/hosted,
                 .conda/pkgs]

# Files in these directories are assessed and preserved, but never moved. A directory is recognised by its name (`named`),
# by any one entry (`holding`), or by all entries of one list (`holding_all`; put the rarest first). Most application
# directories need no marker, because their structure identifies them.
anchors:
  part of an application:
    named: ["*.app", "*.framework", "*.bundle", "*.plugin", "*.AppDir", steamapps]
    holding: ["unins00?.exe", uninstall.exe, AppRun, resources.pak, UnityPlayer.so, UnityPlayer.dll, level.dat]
    holding_all: [[drive_c, dosdevices]]
  part of a library:
    named: ["*.photoslibrary", "*.musiclibrary", "*.imovielibrary", "*.fcpbundle", "*.aplibrary", "*.lrdata", "*.lrlibrary"]
    holding: [metadata.db, zotero.sqlite, digikam4.db, iTunes Library.itl, "*.lrcat"]
  part of a package that its program opens as one:
    named: ["*.sparsebundle", "*.rtfd", "*.pages", "*.numbers", "*.key", "*.scriv", "*.band", "*.logicx", "*.xcodeproj",
            "*.vmwarevm", "*.pvm", "*.utm", VIDEO_TS, BDMV]
    holding: ["*.vbox", "*.vmx"]
  part of a git repository:
    named: ["*.git"]
    holding_all: [[HEAD, objects, refs]]
  part of a backup repository:
    named: [Backups.backupdb, "*.backupbundle", "*.hbk"]
    holding: [kopia.repository.f, "duplicity-full*", "duplicati-*"]
    holding_all: [[snapshots, keys, data, config]]
  part of a database:
    holding: [PG_VERSION, ibdata1, WiredTiger]
  part of a dataset:
    holding: [_SUCCESS, _common_metadata]
  part of a package repository:
    holding: [repodata, repodata.json, APKINDEX.tar.gz, Packages.gz, Packages.xz, InRelease, maven-metadata.xml]
    holding_all: [[dists, pool], [Packages, "*.deb"], ["*.db.tar.*", "*.pkg.tar.*"]]
  part of an encrypted container:
    holding: [masterkey.cryptomator, gocryptfs.conf, cryfs.config, .encfs6.xml]
  part of a mailbox:
    named: [Maildir, "*.mbox", "*.sbd"]
    holding: ["*.msf", "[0-9]*.*[:;!]2,*"]  # the latter is a Maildir message with its flags
    holding_all: [[cur, new, tmp]]
  part of a wiki:
    holding: [.obsidian, .logseq, doku.php, tiddlywiki.info, notebook.zim, LocalSettings.php]
  in a recycle bin or a snapshot:
    named: &recycle_bins ["#recycle", "@Recycle", "@Recycle.bin", RECYCLER, RECYCLED, Network Trash Folder, "#snapshot",
                          "@Recently-Snapshot", "@snapshots", "@GMT-*", "~snapshot"]

# The same for a subdirectory of a source that has all entries of one of these lists.
software: [[pyproject.toml], [setup.py], [package.json], [Cargo.toml], [go.mod], [pom.xml], [build.gradle],
           [CMakeLists.txt], [configure], ["*.sln"], [.hg], [.svn], [docker-compose.yml], [compose.yaml],
           [bin, lib], [bin, share], ["*.dll", "*.exe"]]

# A move in one of these deletes the file for everyone who shares it.
synced:
  named: [Dropbox, "Dropbox (*)", "* Dropbox", Nextcloud, "Nextcloud[0-9]", ownCloud, OneDrive, "OneDrive - *", "OneDrive-*",
          Google Drive, GoogleDrive, "GoogleDrive-*", GDrive, My Drive, Meine Ablage, Mon Drive, Shared drives, Insync,
          iCloud Drive, iCloudDrive, Mobile Documents, CloudStorage, MEGA, MEGAsync, Resilio Sync, BitTorrent Sync,
          SynologyDrive, Synology Drive, CloudStation, Qsync, Yandex.Disk, YandexDisk, Seafile, SeaDrive, pCloud, pCloudDrive,
          pCloud Drive, pCloud Sync, Box Sync, Proton Drive, ProtonDrive, Tresorit, Tresors, kDrive, Koofr, Filen, Icedrive,
          Jottacloud, HiDrive, MagentaCLOUD, Internxt, Nutstore Files, SpiderOak Hive, Cozy Drive, odrive, Creative Cloud Files]
  holding: [.dropbox, .dropbox.cache, .maestral.cache, .stfolder, .stignore, "._sync_*.db", ".sync_*.db", .csync_journal.db,
            .nextcloudsync.log, .owncloudsync.log, .debris, .megaignore, .sync, .SynologyWorkingDirectory, .qsync,
            .tmp.drivedownload, .tmp.driveupload, .shortcut-targets-by-id, .insync-trash, .grive_state, .tresorit,
            .849C9593-D756-4E56-8D6E-42412F2A707B, seafile-ignore.txt, .filen.trash.local, sync.ffs_db, .sync.ffs_db]

# These collect unrelated files, so they are not classified by their contents.
catch_alls: [Downloads, Desktop, Documents, Dokumente, Schreibtisch, Téléchargements, Bureau, tmp]
# Markers count in these, but structure does not.
user_directories: [Pictures, Videos, Movies, Music, Public, Bilder, Musik, Images, Vidéos, Musique]
# A location in one of these confirms that a file which is named like an installer or a temporary file is one.
download_directories: [Downloads, Download, Téléchargements, Descargas, Scaricati, Transferências, Pobrane, Hämtningar, Загрузки]
temporary_directories: [tmp, temp, Temporary Items, TemporaryItems]
# Other programs empty or rotate these, so a duplicate in one of them, or in a temporary directory, is not a retained copy.
recycle_bins: *recycle_bins
transient_directories: [Trash, "Trash-*", Bin, Recycle Bin, "recycle*", "Deleted *", Recently Deleted, Wastebasket, "to?delete",
                        Papierkorb, "Gelöschte *", Corbeille, Papelera, Cestino, Prullenbak, Lixeira, Kosz, Корзина, snapshot,
                        snapshots, rsnapshot, timeshift, "hourly.[0-9]*", "daily.[0-9]*", "weekly.[0-9]*", "monthly.[0-9]*"]

# Extensions, in addition to those in `formats`, of files that a person opens by themselves.
self_contained: []
# File formats by extension. The first six are self-contained. An unknown extension counts as application data.
formats:
  office: [pdf, doc, docx, docm, dot, dotx, odt, ott, rtf, wpd, wps, pages, xls, xlsx, xlsm, xlsb, xltx, ods, numbers, ppt, pptx,
           pps, ppsx, potx, odp, odg, key, pub, vsd, vsdx, xps, oxps, ps, epub, mobi, azw, azw3, fb2, djvu, chm, cbz, cbr, eml,
           emlx, msg, sxw, sxc]
  text: [txt, text, md, markdown, rst, org, adoc, tex, bib, qmd, rmd, typ, ipynb, csv, tsv, html, htm, xhtml, mht, mhtml, svg,
         eps, ai, ics, vcf, gpx, kml, kmz, drawio, mm, xmind, dxf, stl, 3mf, step, stp, psd, xcf, kra, mscz, mbox]
  media: [jpg, jpeg, jpe, png, gif, webp, heic, heif, hif, avif, jxl, tif, tiff, bmp, dng, cr2, cr3, crw, nef, nrw, arw, raf, orf,
          rw2, pef, srw, mp4, m4v, mov, avi, mkv, webm, wmv, flv, mpg, mpeg, mts, m2ts, 3gp, vob, dv, ogv, mxf, mp3, flac, ogg,
          oga, opus, m4a, m4b, wav, aac, wma, aif, aiff, ape, amr, mid, midi, rm, rmvb, divx, asf, m2t, f4v, 3g2, tod]
  archive: [zip, 7z, rar, tar, gz, tgz, bz2, tbz2, xz, txz, zst, lz, lzma, img, ova]
  installer: [exe, msi, msix, msu, appx, deb, rpm, apk, flatpakref, dmg, pkg, run, iso, appimage]
  log: [log, dmp, torrent]
  # Programs and the libraries that they load.
  program: [dll, so, dylib, jar, x86_64, x86, elf]
  database: [db, db3, sqlite, sqlite3, sqlitedb, duckdb, mdb, accdb, realm, fdb, mdf]
  code: [py, pyi, js, mjs, ts, tsx, jsx, java, kt, c, h, cc, cpp, hpp, cs, go, rs, rb, php, pl, pm, swift, sh, bat, ps1, el, lua,
         r, m, sql, css, scss]
  # These move with the file whose name they extend.
  checksum: [md5, sha1, sha256, sha256sum, sha512, sfv, sig, asc]
  # Incomplete downloads and temporary files.
  leftover: [crdownload, opdownload, filepart, "!ut", "!qb", part, partial, download, tmp, temp]
  # Project files, build by-products and backups, which are ignored when their directory is classified.
  incidental: [kdenlive, mlt, osp, prproj, aep, drp, fcpxml, blend, aup3, als, rpp, qgz, qgs, indd, sla, dwg, m3u, pls, xspf, aux,
               toc, lof, lot, bbl, blg, bcf, fls, nav, snm, out, fdb_latexmk, sty, cls, bst, bak, old, orig, url, lnk, webloc, desktop,
               kdbx, pem, p12, pfx]

kinds:
  image: [jpg, jpeg, png, gif, webp, heic, heif, hif, avif, tif, tiff, bmp, dng, cr2, cr3, nef, arw, raf, orf, rw2, nrw, pef, srw]
  email: [eml, emlx, msg]
