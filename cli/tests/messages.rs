//! What the program prints, as snapshots. After a change of wording, run this with `TRYCMD=overwrite`, and read the diff.

#[test]
fn the_messages_are_as_in_their_snapshots() {
    trycmd::TestCases::new().env("ETCDCTL_ENDPOINTS", "").case("tests/cmd/*.trycmd");
}

fn help(command: &str) -> String {
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_k8s-enc"));
    String::from_utf8(program.args(command.split_whitespace()).arg("-h").output().unwrap().stdout).unwrap()
}

#[test]
fn each_help_ends_with_an_example_whose_flags_exist() {
    let (mut commands, mut checked) = (vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let text = help(&command);
        let listed = text
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        commands.extend(listed.filter(|name| *name != "help").map(|name| format!("{command} {name}")));

        let (_, example) = text.split_once("\n\nExample:\n").expect(&command);
        let (_, arguments) = example.split_once("k8s-enc").expect(&command);
        assert!(arguments.starts_with(&command) && example.lines().count() == 1, "{command}: {example}");
        let own = help(arguments.split(" -").next().unwrap().split(['.', '>']).next().unwrap());
        let (flags, _) = own.split_once("Example:").expect(example);
        for flag in arguments.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(flags.contains(&format!("{flag} ")), "{example}");
        }
        checked += 1;
    }
    assert_eq!(checked, 24);
}
