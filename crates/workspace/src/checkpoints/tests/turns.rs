//! Whose change is whose, and which turn is taken back.

use super::*;

#[test]
fn the_agents_changes_go_and_the_users_stay() {
    let project = Project::new(LIMITS, "seq 9 >a; echo b >b; echo d >d");
    project.turn("fix", || {
        project.edit("a", "1", "one");
        project.user("sed -i.old s/5/five/ a; rm a.old");
        project.command("echo more >>b; mkdir -p new/deep; echo x >new/deep/file");
    });
    assert_eq!(
        project.checkpoints.changed_so_far(),
        ["b", "new/deep/file"].map(|name| project.root.join(name))
    );
    project.user("echo c >new/c; echo mine >d");
    let before_undo = project.snapshot();
    let diffs = project.checkpoints.diff(&|_| true).unwrap();
    let counts: Vec<_> = diffs.iter().map(|diff| (diff.path.as_str(), diff.added, diff.removed)).collect();
    assert_eq!(counts, [("a", 1, 1), ("b", 1, 0), ("new/deep/file", 1, 0)]);

    assert_eq!(
        project.again().undo().to_string(),
        "Undid \"fix\".\nRestored: b\nDeleted: new/deep/file\nMerged, keeping your changes: a\n\
         Not covered: what commands did outside the project."
    );
    assert_eq!(project.user("cat a b d; ls new"), "1\n2\n3\n4\nfive\n6\n7\n8\n9\nb\nmine\nc\n");
    assert_eq!(project.undo().to_string(), "There is nothing to undo.");
    assert!(project.checkpoints.diff(&|_| true).unwrap().is_empty());
    project.redo();
    assert_eq!(project.snapshot(), before_undo);
    assert!(project.redo().is_empty());
}

#[test]
fn a_conflict_changes_nothing_unless_forced() {
    let project = Project::new(LIMITS, "echo one >a; echo one >b; echo '*.log' >.gitignore");
    let start = project.snapshot();
    project.turn("fix", || project.command("echo two | tee a b test.log"));
    project.user("echo mine | tee a test.log");
    let mine = project.snapshot();

    let report = project.undo();
    assert!(report.has_conflict() && report.conflicts == ["a"] && report.restored.is_empty());
    assert_eq!(project.snapshot(), mine);

    assert_eq!(project.checkpoints.undo_forcibly(&|| false).unwrap().overwritten, ["a", "test.log"]);
    assert_eq!(project.snapshot(), start);
    project.redo();
    assert_eq!(project.snapshot(), mine);

    project.user("echo two >a");
    assert_eq!(project.undo().left, ["test.log"]);
    assert_eq!(project.user("cat a b test.log"), "one\none\nmine\n");
}

#[test]
fn a_rewind_takes_back_several_turns_and_one_redo_returns_them() {
    let project = Project::new(LIMITS, "");
    for name in ["1", "2", "3"] {
        project.turn(name, || assert!(project.append("f", &format!("{name}\n"))));
    }
    project.turn("4", || {
        ["mkdir node_modules; touch f brief", "rm brief"]
            .into_iter()
            .for_each(|script| project.command(script))
    });
    let turns = project.checkpoints.turns(&|_| true).unwrap();
    let listed: Vec<_> = turns.iter().map(|turn| (turn.label.turn.as_str(), turn.files[0].added)).collect();
    assert_eq!(listed, [("1", 1), ("2", 1), ("3", 1)]);

    let later = |label: &TurnLabel| label.turn != "1";
    assert!(project.checkpoints.rewind(&|_| false, &|| false).unwrap().is_empty());
    let preview = project.checkpoints.plan_rewind(&later, &|| false).unwrap();
    assert_eq!(preview.to_string(), "Undoes 2 turns, from \"2\" on.\nRestores: f");
    assert_eq!(project.read("f"), "1\n2\n3\n");
    project.checkpoints.rewind(&later, &|| false).unwrap();
    assert_eq!(project.read("f"), "1\n");
    project.redo();
    assert_eq!(project.read("f"), "1\n2\n3\n");
    project.undo();
    assert_eq!(project.read("f"), "1\n2\n");
}

#[test]
fn changes_while_a_job_runs_are_uncertain_and_kept() {
    for limits in BOTH_WAYS {
        let project = Project::new(limits, "echo one >a");
        project.turn("serve", || {
            project.command("true");
            project.checkpoints.set_background_jobs(true);
            project.edit("a", "one", "two");
            project.user("echo >during");
        });
        project.user("echo >later");
        project.checkpoints.set_background_jobs(false);
        let report = project.undo();
        assert_eq!(
            (report.restored, report.uncertain),
            (vec!["a".into()], vec!["during".into(), "later".into()])
        );
        assert_eq!(project.user("ls"), "a\nduring\nlater\n");
    }
}

#[test]
fn a_tool_write_in_the_middle_of_a_command_keeps_its_place() {
    for limits in BOTH_WAYS {
        let project = Project::new(limits, "echo one >a");
        project.turn("both", || {
            project.as_command("slow", || {
                project.user("echo two >a");
                project.edit("a", "two", "three");
                project.command("echo four >a");
                project.user("echo five >a");
            });
        });
        assert_eq!(project.undo().restored, ["a"]);
        assert_eq!(project.read("a"), "one\n");
    }
}

#[test]
fn tool_writes_are_covered_outside_the_project_and_in_the_home_folder() {
    let mut project = Project::new(LIMITS, "");
    let workspace = Arc::new(Workspace::new(project.root.clone(), Some(project.root.clone())));
    project.checkpoints = Checkpoints::new(project.root.join(".local/share/lathe/checkpoints"), workspace);
    let outside = project.root.with_file_name("added").join("file");
    project.turn("wide", || {
        assert!(project.append(outside.to_str().unwrap(), "x"));
        project.command("echo >made");
    });
    let report = project.undo().to_string();
    assert!(
        report.contains("Not covered, in the home folder or a shared one: what `echo >made` did."),
        "{report}"
    );
    assert!(!outside.parent().unwrap().exists() && project.root.join("made").exists());
}

#[test]
fn an_undo_that_is_cancelled_at_any_point_changes_every_file_or_none() {
    let project = Project::new(LIMITS, "echo one | tee a b c");
    let before = project.snapshot();
    project.turn("fix", || project.command("echo two | tee a b new; rm c"));
    let (after, mut stops) = (project.snapshot(), 0);
    loop {
        let asked = std::sync::atomic::AtomicUsize::new(0);
        let cancelled = || asked.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= stops;
        let Err(error) = project.checkpoints.undo(&cancelled) else { break };
        assert_eq!((error.kind(), project.snapshot()), (io::ErrorKind::Interrupted, after.clone()));
        assert!(project.redo().is_empty());
        stops += 1;
    }
    assert!(stops > 4, "it can be stopped while it saves as well as while it plans");
    assert_eq!(project.snapshot(), before);
}
