//! Leaning on git's objects without trusting or touching the repository.

use super::*;

/// No room for copies, so only what git has can be restored.
const GIT_ONLY: Limits = Limits { without_git: 0, copies: 0, ..LIMITS };
const COMMITTED: &str = "git init -q; echo one >a; echo one >b; sleep 0.03; git add .; git commit -qm first";

#[test]
fn destructive_git_commands_are_undone_and_the_repository_is_left_alone() {
    for script in
        ["git reset --hard", "git restore .", "git checkout -- .", "git clean -fdx", "git stash -u", "rm *"]
    {
        let project = Project::new(
            Limits { without_git: 0, ..LIMITS },
            &format!("{COMMITTED}; echo dirty >a; echo new >c"),
        );
        project.turn("oops", || project.command(script));
        let repository = snapshot(&project.root.join(".git"));
        assert!(!project.undo().has_conflict());
        assert_eq!(project.user("cat a b c"), "dirty\none\nnew\n", "{script}");
        assert_eq!(snapshot(&project.root.join(".git")), repository);
    }
}

#[test]
fn a_blob_stands_in_only_for_a_file_with_its_very_bytes() {
    let setup = "git init -q; git config core.autocrlf true; git config filter.up.clean 'tr a-z A-Z'; \
                 echo 'filtered filter=up' >.git/info/attributes; cp .git/info/attributes .gitattributes; \
                 printf 'x\\r\\n' >crlf; echo x | tee filtered plain edited; sleep 0.03; git add .; echo y >edited; \
                 git config core.fsmonitor 'touch ../ran'; git config filter.up.clean 'touch ../ran'";
    let project = Project::new(GIT_ONLY, setup);
    project.turn("oops", || project.command("rm crlf edited filtered plain"));
    let report = project.undo();
    assert_eq!(
        (report.restored, report.unsaved),
        (vec!["plain".into()], ["crlf", "edited", "filtered"].map(String::from).into())
    );
    assert!(!project.scratch.path().join("ran").exists());
}

#[test]
fn a_wiped_repository_comes_back_with_its_latest_history() {
    for script in
        ["rm -rf .git", "rm -rf .git a b", "rm -rf .git/objects/*", "rm -rf .git; git init -qb other"]
    {
        let project = Project::new(GIT_ONLY, &format!("{COMMITTED}; git gc -q"));
        project.turn("look", || project.command("true"));
        project.user("git commit -q --allow-empty -m second; git branch side");
        let warning = project.turn("oops", || {
            project.command(script);
            project.command("rm -f b");
        });
        assert!(warning.unwrap().contains("Undo brings it back"), "{script}");

        let report = project.again().undo();
        assert_eq!(report.restored[0], ".git/");
        assert_eq!(
            project.user("git fsck; git log --format=%s side; git status -suno; cat b"),
            "second\nfirst\none\n"
        );
        assert_eq!(project.root.join(".git.replaced-1").exists(), script.contains("init"));
        project.redo();
        project.user("git fsck");
    }
}

#[test]
fn nested_repositories_and_worktrees_are_covered() {
    let project = Project::new(
        GIT_ONLY,
        &format!(
            "mkdir lib ../main; (cd lib; {COMMITTED}); cd ../main; {COMMITTED}; git worktree add -q ../project/tree; cd ../project/tree; echo other >a; sleep 0.03; git commit -qam second"
        ),
    );
    project.turn("oops", || project.command("rm -rf lib tree/a"));
    assert_eq!(project.undo().restored, ["lib/.git/", "lib/a", "lib/b", "tree/a"]);
    assert_eq!(
        project.user("git -C lib log --format=%s; git -C lib status -s; git -C tree status -s"),
        "first\n"
    );
}

#[test]
fn a_commit_is_reported_and_stays() {
    let project = Project::new(LIMITS, COMMITTED);
    assert_eq!(
        project.turn("ship", || project.command("echo two >a; git commit -qam second; git gc -q")),
        None
    );
    assert!(project.undo().remarks[0].contains("commits"));
    assert_eq!(project.user("git log --format=%s; cat a"), "second\nfirst\none\n");
}
