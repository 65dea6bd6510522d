// SPDX-License-Identifier: GPL-2.0
import java.util.TreeMap;

/** Count words, for long enough that the code is compiled. */
public class Words {
	public static void main(String[] args) {
		TreeMap<String, Integer> counts = new TreeMap<>();

		for (long i = 0; i < 200_000; i++)
			counts.put(Long.toHexString(i * 7919 % 50_021), counts.size());
		System.out.println(counts.size());
	}
}
