//! What must hold for a graph. Its memory is checked when it is launched, since that is when the
//! contract asks for it.

use std::mem::discriminant;

use gpu_core::{Node, Transfer2d};

use super::operations::check_launch;
use super::{Checked, Ledger, require};
use crate::graph::Step;
use crate::token::Token;

pub(crate) fn check_nodes(nodes: &[Node<'_>]) -> Checked {
    require!(!nodes.is_empty(), NotZero, "the graph has no nodes");
    for (index, Node { after, .. }) in nodes.iter().enumerate() {
        let is_sound = |(at, node): (usize, &usize)| *node < index && !after[..at].contains(node);
        require!(
            after.iter().enumerate().all(is_sound),
            EarlierNodes,
            "{index} is after {after:?}"
        );
    }
    Ok(())
}

impl Ledger {
    fn check_step(&self, graph: &Token, step: &Step) -> Checked {
        match step {
            Step::Launch(launch) => {
                let (here, there) = (graph.device(), launch.device);
                require!(here == there, OwnObjects, "the kernel is device {there}'s, not {here}'s");
                launch.with(|launch| check_launch(graph, launch))
            }
            Step::Copy(row) | Step::Copy2d(Transfer2d { row, .. }) => {
                for end in [row.source, row.destination] {
                    require!(
                        self.is_device_memory(graph.device(), end),
                        DeviceNodes,
                        "{end:?} is not"
                    );
                }
                Ok(())
            }
            Step::Fill(_) | Step::Foreign(_) => Ok(()),
        }
    }

    pub(crate) fn build_graph(&mut self, graph: &Token, steps: &[Step]) -> Checked {
        steps.iter().try_for_each(|step| self.check_step(graph, step))?;
        self.set_needs(graph.id, steps.iter().filter_map(Step::need).collect());
        Ok(())
    }

    pub(crate) fn update_graph(
        &mut self,
        graph: &Token,
        steps: &[Step],
        index: usize,
        new: &Step,
    ) -> Checked {
        let is_alike = steps.get(index).is_some_and(|old| discriminant(old) == discriminant(new));
        require!(is_alike, SameVariant, "node {index} is missing or of another");
        self.check_step(graph, new)?;
        let updated = steps.iter().enumerate().map(|(at, old)| if at == index { new } else { old });
        self.set_needs(graph.id, updated.filter_map(Step::need).collect());
        Ok(())
    }

    pub(crate) fn launch_graph(
        &mut self,
        stream: &Token,
        graph: &Token,
        steps: &[Step],
    ) -> Checked {
        let (now, earlier) = (self.tick(stream)?, self.object(graph.id).uses.clone());
        stream.check_owns(graph)?;
        let is_ordered = earlier.latest().all(|it| self.is_before(it, now));
        require!(is_ordered, OrderedReplays, "another stream may still be running it");
        for step in steps {
            match step {
                Step::Launch(it) => {
                    it.with(|launch| self.run_kernel(stream, it.id, launch.arguments))
                }
                Step::Copy(transfer) => self.copy(stream, &[*transfer]),
                Step::Copy2d(transfer) => self.copy_2d(stream, *transfer),
                Step::Fill(fill) => self.fill(stream, *fill),
                Step::Foreign(id) => self.tick(stream).map(|now| self.note_use(*id, now)),
            }?;
        }
        self.involve(stream, graph)
    }
}
