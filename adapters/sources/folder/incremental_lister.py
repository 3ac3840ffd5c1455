"""Lists a space's directories. Under a watcher, or with a cached scan, it reads only some of them again."""

from dataclasses import dataclass, field

import numpy as np

from ebbtide.adapters.filesystem.mounts import read_mount_table
from ebbtide.adapters.process_pool import WorkerPool
from ebbtide.adapters.sources.folder.directory_classifier import DirectoryClassifier
from ebbtide.adapters.sources.folder.git import GitWorkTree
from ebbtide.adapters.sources.folder.listing import DirectoryListing
from ebbtide.adapters.sources.folder.scan_cache import CachedScan, save_cached_scan
from ebbtide.adapters.sources.folder.tree import DirectoryTree
from ebbtide.adapters.sources.folder.unlisted import UnlistedEntries
from ebbtide.adapters.sources.folder.walk import DirectoryWalker, ScannedDirectory, ScanObservation
from ebbtide.engine.service.sources import ScanContext
from ebbtide.engine.service.watcher import WatchState
from ebbtide.engine.space.incremental_cache import IncrementalCache
from ebbtide.engine.space.paths import is_within_directory

_MIN_ENTRIES_FOR_WORKERS = 25_000  # with fewer, starting the processes costs as much time as they save
_MIN_ENTRIES_FOR_SCAN_CACHE = 1000  # with fewer, a full scan is quick on any disk
_SOURCE_CACHE_KEY = "incremental_lister"


@dataclass
class IncrementalLister:
    """Lists `roots`. In the daemon, one instance keeps the listing and the git work trees from scan to scan."""

    walker: DirectoryWalker
    roots: list[str]
    cached_listing: DirectoryListing | None = None
    cached_work_trees: dict[str, GitWorkTree] = field(default_factory=dict)
    cached_unlisted: UnlistedEntries | None = None
    stage_cache: IncrementalCache = field(default_factory=IncrementalCache)
    git_directories: dict[str, str] = field(default_factory=dict)  # the watched ones, by work tree
    reused_scan: CachedScan | None = None  # outside the daemon, what need not be read again
    _scanned_directories: list[ScannedDirectory] = field(default_factory=list)  # for the scan cache

    @classmethod
    def get_or_create(cls, scan_context: ScanContext, roots: list[str]) -> IncrementalLister:
        """Return the lister that the watch state has cached. Without one, create a lister and cache it."""
        source_cache = scan_context.watch_state.source_cache if scan_context.watch_state else {}
        if not source_cache:
            override_path = scan_context.find_override_file("folders")
            classifier = DirectoryClassifier(override_path, scan_context.allow_moving_synced_files)
            walker = DirectoryWalker(classifier, scan_context.reserved_directories, scan_context.exclude_patterns)
            source_cache[_SOURCE_CACHE_KEY] = cls(walker, roots)
        lister: IncrementalLister = source_cache[_SOURCE_CACHE_KEY]
        return lister

    def list_directories(self, scan_context: ScanContext, offline_causes: dict[str, str]) -> DirectoryListing:
        """Return a current listing, in which the directories in `offline_causes` are unreadable.

        Under a watcher, this also adds and removes watches to match the listing.
        """
        if offline_causes != self.walker.offline_causes:
            self.walker.offline_causes = offline_causes
            self.walker.unchanged_directories = {}
            self.cached_listing = None
        if not self.cached_listing:
            self.walker.mount_table = read_mount_table()
        if scan_context.watch_state:
            return self._list_watched_directories(scan_context, scan_context.watch_state)
        return self._list_all_directories(scan_context)

    def get_or_load_work_tree(self, scan_context: ScanContext, directory: str) -> GitWorkTree:
        """Return the work tree at `directory`. Under a watcher, it is cached until it or its repository changes.

        Raises:
            GitCommandError: Git cannot read the work tree.
        """
        work_tree = self.cached_work_trees.get(directory) or GitWorkTree(directory)
        if scan_context.watch_state:
            self.watch_repository(scan_context, directory, work_tree.git_directory)
            self.cached_work_trees[directory] = work_tree
        return work_tree

    def watch_repository(self, scan_context: ScanContext, directory: str, git_directory: str) -> None:
        """Under a watcher, have the changes in `git_directory` reported for its work tree `directory`."""
        if scan_context.watch_state and self.git_directories.get(directory) != git_directory:
            scan_context.watch_state.watcher.add_watch(git_directory, report_as=directory)
            self.git_directories[directory] = git_directory

    def get_unlisted_entries(self, listing: DirectoryListing) -> UnlistedEntries:
        """Return the unlisted entries of `listing`. Under a watcher, earlier measurements last until a full scan."""
        if not self.cached_unlisted or self.cached_unlisted.observations is not listing.observations:
            previous = self.cached_unlisted or self.reused_scan
            self.cached_unlisted = UnlistedEntries(listing.tree, self.walker, previous.measurements if previous else {})
        return self.cached_unlisted

    def save_scan_cache(self, scan_context: ScanContext) -> None:
        """Save the results of the scan that has just ended, if a later plan of a subdirectory may benefit from them."""
        directories = self._scanned_directories
        self._scanned_directories = []
        if directories and scan_context.scan_cache_path and len(scan_context.space) >= _MIN_ENTRIES_FOR_SCAN_CACHE:
            full_scan_time = self.reused_scan.full_scan_time if self.reused_scan else scan_context.now
            measurements = self.cached_unlisted.measurements if self.cached_unlisted else {}
            cached_scan = CachedScan(full_scan_time, directories, measurements)
            save_cached_scan(scan_context.scan_cache_path, scan_context.space, cached_scan)

    def _list_all_directories(self, scan_context: ScanContext) -> DirectoryListing:
        is_small_space = 0 < len(scan_context.space) < _MIN_ENTRIES_FOR_WORKERS
        reused_directories = self.reused_scan.directories if self.reused_scan else []
        self.walker.unchanged_directories = {directory.pending_directory: directory for directory in reused_directories}
        # The pool closes early, because each memory page that this process writes is copied while workers are alive.
        with WorkerPool(allow_fork=not (is_small_space or reused_directories), job=self.walker.walk_batch) as workers:
            tree = DirectoryTree(self.walker, self.roots, workers, scan_context.on_progress, reused_directories)
        listing = DirectoryListing(tree)
        self._scanned_directories = tree.directories
        tree.directories = []  # they take much memory, which the listing must not retain
        return listing

    def _list_watched_directories(self, scan_context: ScanContext, watch_state: WatchState) -> DirectoryListing:
        changed_paths = set(watch_state.changes.directories or ())
        self.walker.on_enter_directory = watch_state.watcher.add_watch
        listing = self._relist_directories(scan_context, changed_paths)
        if self.cached_listing and (linked_paths := _find_stale_hard_link_directories(self.cached_listing, listing)):
            listing = self._relist_directories(scan_context, changed_paths | linked_paths)

        self.git_directories = {
            directory: git_directory
            for directory, git_directory in self.git_directories.items()
            if directory in listing.observations[ScanObservation.WORK_TREE]
        }
        self.cached_work_trees = {
            directory: work_tree
            for directory, work_tree in self.cached_work_trees.items()
            if directory in listing.observations[ScanObservation.WORK_TREE] and directory not in changed_paths
        }
        watch_state.watcher.retain_watches(listing.tree.index_by_path.keys() | self.git_directories.values())
        self.cached_listing = listing
        return listing

    def _relist_directories(self, scan_context: ScanContext, changed_paths: set[str]) -> DirectoryListing:
        """Return a listing that reuses the cached one except for `changed_paths`, which this method may extend."""
        previous_tree = self.cached_listing.tree if self.cached_listing else None
        if previous_tree and (tree := previous_tree.try_relist_directories(self.walker, changed_paths)):
            return DirectoryListing(tree, self.cached_listing)
        previous_directories = previous_tree.directories if previous_tree else []
        directory_by_path = {directory.pending_directory.path: directory for directory in previous_directories}
        # A change may be reported in a directory that no listing has yet. Reading its ancestors, up to the nearest
        # one that was listed, leads the walk to it.
        for path in list(changed_paths):
            while path not in directory_by_path and path != "/" and self._is_within_roots(path):
                path = path.rpartition("/")[0] or "/"
                changed_paths.add(path)
        self.walker.unchanged_directories = {
            directory.pending_directory: directory
            for path, directory in directory_by_path.items()
            if path not in changed_paths
        }
        workers = WorkerPool(allow_fork=False, job=self.walker.walk_batch)
        tree = DirectoryTree(self.walker, self.roots, workers, scan_context.on_progress, previous_directories)
        return DirectoryListing(tree, self.cached_listing)

    def _is_within_roots(self, path: str) -> bool:
        return any(is_within_directory(path, root) for root in self.roots)


def _find_stale_hard_link_directories(previous_listing: DirectoryListing, listing: DirectoryListing) -> set[str]:
    """Return the directories that were not read again, but share an inode with a relisted or removed hard link.

    A watcher reports a change only for the name through which it was made.
    """
    previous_link_inodes = previous_listing.inodes[previous_listing.hard_link_mask]
    reused_link_inodes = listing.inodes[listing.hard_link_mask & ~listing.relisted_mask]
    relisted_link_inodes = listing.inodes[listing.hard_link_mask & listing.relisted_mask]
    distinct_inodes, previous_counts = np.unique(previous_link_inodes, return_counts=True)
    reused_counts = np.bincount(np.searchsorted(distinct_inodes, reused_link_inodes), minlength=len(distinct_inodes))
    affected_inodes = np.concatenate([distinct_inodes[reused_counts < previous_counts], relisted_link_inodes])
    is_stale = np.isin(listing.inodes, affected_inodes) & ~listing.relisted_mask
    return listing.get_directory_paths(np.flatnonzero(is_stale))
