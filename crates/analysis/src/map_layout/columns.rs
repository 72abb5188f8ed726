//! Gives each node a column, so that every call goes to the right unless it closes a cycle.

use std::cmp::Reverse;

/// Returns the column of each node. No two nodes with a call between them share one, and no column is empty.
pub fn assign(nodes: usize, calls: &[(usize, usize)]) -> Vec<usize> {
    let order = callers_first(nodes, calls);
    let mut earlier = vec![Vec::new(); nodes];
    let mut later = vec![Vec::new(); nodes];
    let rank = |node: usize| order.iter().position(|other| *other == node);
    for &(from, to) in calls {
        if rank(from) < rank(to) {
            later[from].push(to);
            earlier[to].push(from);
        } else if from != to {
            later[to].push(from);
            earlier[from].push(to);
        }
    }

    let mut columns = vec![0; nodes];
    for &node in &order {
        for &next in &later[node] {
            columns[next] = columns[next].max(columns[node] + 1);
        }
    }
    // A node with more links to its right than to its left shortens them by moving up to its nearest callee.
    for &node in order.iter().rev() {
        if later[node].len() > earlier[node].len()
            && let Some(nearest) = later[node].iter().map(|next| columns[*next]).min()
        {
            columns[node] = nearest - 1;
        }
    }
    columns
}

/// Orders the nodes so that only calls which close a cycle go to an earlier node.
fn callers_first(nodes: usize, calls: &[(usize, usize)]) -> Vec<usize> {
    let mut visited = vec![false; nodes];
    let mut finished = Vec::new();
    // The search starts at the entry points, so that a cycle is cut where it leads back towards them.
    let priority = |node: &usize| {
        let callers = calls
            .iter()
            .filter(|(from, to)| to == node && from != node)
            .count();
        let callees = calls
            .iter()
            .filter(|(from, to)| from == node && to != node)
            .count();
        (callers, Reverse(callees))
    };
    while let Some(start) = (0..nodes)
        .filter(|node| !visited[*node])
        .min_by_key(priority)
    {
        visit(start, calls, &mut visited, &mut finished);
    }
    finished.reverse();
    finished
}

fn visit(node: usize, calls: &[(usize, usize)], visited: &mut [bool], finished: &mut Vec<usize>) {
    visited[node] = true;
    for &(from, to) in calls {
        if from == node && !visited[to] {
            visit(to, calls, visited, finished);
        }
    }
    finished.push(node);
}
