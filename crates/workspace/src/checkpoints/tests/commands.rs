//! The many things that a command can do to a tree.

use std::fs::File;

use super::*;

#[test]
fn every_kind_of_change_is_undone_and_redone() {
    let setup = "mkdir -p dir/sub empty notes ../outside; echo a >dir/sub/a; echo b >b; ln -s b link; ln b twin; \
                 printf '\\0\\377' >binary; printf '%s\\n' notes .env >.gitignore; echo KEY >.env; echo n >notes/n";
    let scripts = [
        "rm -r dir empty notes .env; mv b c; chmod 700 binary; ln -sf c link",
        "mv dir moved; echo changed >moved/sub/a; mkdir dir; echo new >dir/sub",
        "rm -r dir b link; echo file >dir; mkdir b link; echo x >b/x",
        "rm -r dir; mkdir ../outside/sub; echo other >../outside/sub/a; ln -s ../outside dir",
        "echo through-one-name >>twin",
        "ln -f binary dir/sub/a",
        "touch $(seq 99); mv dir/sub/* .; rmdir dir/sub",
        "chmod 500 dir/sub; chmod 444 b; echo >$'line\\nbreak'",
        "echo >$'not-utf8-\\377' || echo >plain",
    ];
    for (limits, script) in BOTH_WAYS.into_iter().flat_map(|limits| scripts.map(|script| (limits, script))) {
        let project = Project::new(limits, setup);
        let start = project.snapshot();
        project.turn("change", || project.command(script));
        let (end, outside) = (project.snapshot(), snapshot(&project.root.with_file_name("outside")));
        for (step, expected) in [
            (Project::undo as fn(&Project) -> Report, &start),
            (Project::redo, &end),
            (Project::undo, &start),
        ] {
            let report = step(&project);
            assert_eq!(&project.snapshot(), expected, "{script}\n{report}");
            assert_eq!(snapshot(&project.root.with_file_name("outside")), outside);
        }
    }
}

#[test]
fn undo_never_writes_through_a_link_that_replaced_a_folder() {
    let project = Project::new(LIMITS, "mkdir dir ../outside; echo one >dir/a");
    project.turn("remove", || project.command("rm dir/a"));
    project.user("rmdir dir; ln -s ../outside dir");
    assert_eq!(project.undo().conflicts, ["dir/a"]);
    project.checkpoints.undo_forcibly(&|| false).unwrap();
    assert_eq!(project.user("ls ../outside"), "");
}

#[test]
fn what_is_not_saved_is_reported_and_never_deleted() {
    for limits in BOTH_WAYS {
        let setup =
            "echo target >.gitignore; mkdir target node_modules; echo kept >target/data; echo small >grows";
        let project = Project::new(Limits { file: 100, ignored_file: 50, ..limits }, setup);
        File::create(project.root.join("huge")).unwrap().set_len(5 << 30).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        let knows_births = project.root.metadata().unwrap().created().is_ok();
        project.turn("tidy", || {
            project
                .command("rm .gitignore; mv huge renamed; mv target/data .; seq 99 >grows; echo >target/new")
        });

        let report = project.undo();
        assert_eq!(report.restored, [".gitignore", "grows"]);
        assert_eq!(report.unsaved, ["data", "huge", "renamed"][usize::from(!knows_births)..]);
        assert!(report.remarks[0].ends_with("or in node_modules/, target/"), "{report}");
        assert!(["renamed", "target/new"].iter().all(|name| project.root.join(name).exists()));
        assert_eq!(project.root.join("data").exists(), knows_births);
    }
}

#[test]
fn more_events_than_the_kernel_queues_are_not_lost() {
    let project = Project::new(BOTH_WAYS[0], "echo one >a; touch x y");
    let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .map_or(0, |most| most.trim().parse().unwrap());
    project.turn("flood", || {
        project.as_command("flood", || {
            (0..queue.min(1 << 20) + 9).for_each(|n: usize| {
                drop(File::options().append(true).open(project.root.join(["x", "y"][n % 2])))
            });
            project.user("echo two >a");
        });
    });
    assert_eq!(project.undo().restored, ["a"]);
}

#[test]
fn glances_at_a_running_command_change_nothing_about_its_undo() {
    for limits in BOTH_WAYS {
        let project =
            Project::new(limits, "echo out >.gitignore; mkdir dir; echo a >dir/a; echo b >b; echo c >c");
        let start = project.snapshot();
        std::thread::sleep(std::time::Duration::from_millis(30));
        project.turn("build", || {
            project.as_command("build", || {
                for part in [
                    "mv dir moved; mv b ..; mkdir out; echo half >c; echo >brief",
                    "mv ../b moved; rm brief; echo whole >c; cd out; touch $(seq 300)",
                ] {
                    project.user(part);
                    project.checkpoints.recorder.glance();
                }
            })
        });
        let report = project.undo();
        assert!(report.unsaved.is_empty() && report.remarks[0].ends_with("or in out/"), "{report}");
        project.user("rm -r out");
        assert_eq!(project.snapshot(), start);
    }
}

#[test]
fn added_folders_are_covered_unless_everyone_writes_there() {
    for (limits, added) in BOTH_WAYS.into_iter().zip(["../library", ".."]) {
        let project = Project::new(
            limits,
            "mkdir -p ../library; echo a >a; echo b >../library/b; echo c >../library/c",
        );
        let library = project.root.with_file_name("library");
        let start = (project.snapshot(), snapshot(&library));
        std::thread::sleep(std::time::Duration::from_millis(30));
        project.turn("first", || project.command("true"));
        project.checkpoints.workspace.add_dir(project.root.join(added).canonicalize().unwrap());
        project
            .turn("move", || project.command("mv a ../library; rm ../library/b; echo more >>../library/c"));
        let report = project.again().undo();
        assert_eq!((project.snapshot(), snapshot(&library)), start, "{report}");
    }

    let project = Project::new(LIMITS, "mkdir -m 1777 ../shared");
    project.checkpoints.workspace.add_dir(project.root.with_file_name("shared"));
    project.turn("write", || project.command("echo | tee new ../shared/theirs"));
    let report = project.undo();
    assert!(report.deleted == ["new"] && report.remarks[0].ends_with("/shared/"), "{report}");
}

#[test]
fn before_a_command_every_env_file_is_known_whether_or_not_the_survey_covers_it() {
    let large_and_ignored = "echo deploy >.gitignore; (cd deploy; touch $(seq 300))";
    for (limits, setup) in
        BOTH_WAYS.into_iter().flat_map(|limits| [(limits, ""), (limits, large_and_ignored)])
    {
        let project = Project::new(limits, &format!("mkdir deploy api; touch deploy/.env\n{setup}"));
        let known = || project.checkpoints.workspace.secrets().env_files().len();
        project.turn("look", || {
            project.as_command("first", || assert_eq!(known(), 1));
            project.user("touch api/.env deploy/.env.local");
            // As if the last search were long ago.
            project.checkpoints.workspace.secrets().look_afresh();
            project.as_command("second", || assert_eq!(known(), 3));
        });
    }
}
