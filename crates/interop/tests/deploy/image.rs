//! What the Dockerfile says about an image.

use crate::{Variables, read};

#[derive(Clone, Default)]
pub(crate) struct Image {
    /// The words of each `COPY`.
    pub(crate) copies: Vec<Vec<String>>,
    pub(crate) variables: Variables,
    pub(crate) entrypoint: Vec<String>,
    pub(crate) command: Vec<String>,
    pub(crate) user: String,
    pub(crate) folder: String,
    pub(crate) volume: String,
    pub(crate) ports: Vec<u16>,
}

impl Image {
    /// The image of the build command for this tag, in the Dockerfile's first comment.
    pub(crate) fn tagged(tag: &str) -> Image {
        let file = read("Dockerfile");
        let (_, flags) = file.lines().find_map(|line| line.split_once(&format!("-t {tag} "))).unwrap();
        let last = file.lines().rfind(|line| line.starts_with("FROM ")).unwrap().rsplit(' ').next().unwrap();
        Image::stage(&file, flags.strip_prefix("--target ").map_or(last, |rest| rest.trim_end_matches(" .")))
    }

    fn stage(file: &str, name: &str) -> Image {
        let mut lines = file.lines().skip_while(|line| !line.ends_with(&format!(" AS {name}")));
        let mut image = match lines.next().unwrap().split(' ').nth(1).unwrap() {
            "scratch" => Image::default(),
            parent => Image::stage(file, parent),
        };
        let lines = lines.take_while(|line| !line.starts_with("FROM "));
        for (instruction, rest) in lines.filter_map(|line| line.split_once(' ')) {
            match instruction {
                "#" => {}
                "CMD" => image.command = serde_json::from_str(rest).unwrap(),
                "COPY" => image.copies.push(rest.split(' ').map(String::from).collect()),
                "ENTRYPOINT" => image.entrypoint = serde_json::from_str(rest).unwrap(),
                "ENV" => image.variables.extend(assignment(rest)),
                "EXPOSE" => image.ports.extend(rest.split(' ').map(|port| port.parse::<u16>().unwrap())),
                "USER" => image.user = rest.into(),
                "VOLUME" => image.volume = rest.into(),
                "WORKDIR" => image.folder = rest.into(),
                other => panic!("these tests do not know {other}"),
            }
        }
        image
    }

    /// Its own variables, with a container's over them.
    pub(crate) fn variables_with(&self, given: Variables) -> Variables {
        self.variables.clone().into_iter().chain(given).collect()
    }
}

pub(crate) fn assignment(line: &str) -> Option<(String, String)> {
    line.split_once('=').map(|(name, value)| (name.into(), value.into()))
}
